// Two passes over blocks of edges: one marks and counts, and the other copies the marked edges to
// the places that the counts give. Neither branches on an edge.
#include "edgewise/edge_selection.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <vector>

#include "graph/index_scan.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

namespace edgewise {
namespace {

constexpr std::int64_t kBlockEdges = 1024;
constexpr std::int64_t kBlocksPerGrain = kGrain / kBlockEdges;

void check_ends(Indices sources, Indices targets) {
  require(sources.size() == targets.size(), "edges: there are ", sources.size(), " sources, but ",
          targets.size(), " targets");
  require<TypeError>(sources.is_wide() == targets.is_wide(),
                     "edges: the sources and the targets differ in width");
}

/// Calls body(sources, targets) with pointers to the block's edges.
template <typename Body>
decltype(auto) with_ends(Indices sources, Indices targets, Range block, const Body& body) {
  return sources.visit([&]<typename Index>(const Index* first) {
    return body(first + block.begin, static_cast<const Index*>(targets.data()) + block.begin);
  });
}

/// What becomes of the kept edges.
struct Rewriting {
  const std::int64_t* source_labels = nullptr;
  const std::int64_t* target_labels = nullptr;
  std::int64_t added_loops = 0;
  bool adds_reverses = false;
};

class MarkedEdges {
 public:
  /// mark(sources, targets, block, marks) is given the block's part of each list.
  template <typename Mark>
  MarkedEdges(Indices sources, Indices targets, const KeptEdges& out, Executor& executor,
              const Mark& mark)
      : sources_(sources),
        targets_(targets),
        out_(out),
        executor_(executor),
        own_marks_(out.mask == nullptr ? sources.size() : 0),
        marks_(out.mask == nullptr ? own_marks_.data() : reinterpret_cast<std::uint8_t*>(out.mask)),
        starts_(ceil_div(sources.size(), kBlockEdges) + 1) {
    check_ends(sources, targets);
    parallel_each(executor, blocks(), kBlocksPerGrain, [&](std::int64_t number) {
      const Range block = nth_piece(number, kBlockEdges, sources.size());
      std::uint8_t* marks = marks_ + block.begin;
      with_ends(sources, targets, block,
                [&](const auto* from, const auto* to) { mark(from, to, block, marks); });
      starts_[number + 1] = std::accumulate(marks, marks + block.size(), std::uint16_t{0});
    });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  void write(const Rewriting& rewriting) const {
    out_.is_wide ? write_as<std::int64_t>(rewriting) : write_as<std::int32_t>(rewriting);
  }

 private:
  std::int64_t blocks() const { return std::ssize(starts_) - 1; }

  template <typename In, typename Out>
  static void copy_ends(const In* ends, std::span<const std::uint16_t> places, Range block,
                        const std::int64_t* labels, Out* out) {
    if (labels != nullptr) {
      for (const std::uint16_t place : places) *out++ = static_cast<Out>(labels[ends[place]]);
    } else if (std::ssize(places) == block.size()) {
      std::transform(ends, ends + block.size(), out, [](In end) { return static_cast<Out>(end); });
    } else {
      for (const std::uint16_t place : places) *out++ = static_cast<Out>(ends[place]);
    }
  }

  std::span<const std::uint16_t> marked_places(Range block, std::int64_t count,
                                               std::uint16_t* places) const {
    if (count == block.size()) {
      std::iota(places, places + count, std::uint16_t{0});
    } else if (count > 0) {
      const std::uint8_t* marks = marks_ + block.begin;
      for (std::int64_t i = 0, found = 0; i < block.size(); found += marks[i++]) {
        places[found] = static_cast<std::uint16_t>(i);
      }
    }
    return {places, places + count};
  }

  template <typename Out>
  void write_as(const Rewriting& rewriting) const {
    const std::int64_t kept = starts_.back();
    const std::int64_t copied = rewriting.adds_reverses ? 2 * kept : kept;
    const std::int64_t total = copied + rewriting.added_loops;
    Out* sources = out_.edges.allocate<Out>(2 * total);
    Out* targets = sources + total;
    std::int64_t* positions =
        out_.positions == nullptr ? nullptr : out_.positions->allocate(copied);
    parallel_each(executor_, blocks(), kBlocksPerGrain, [&](std::int64_t number) {
      const Range block = nth_piece(number, kBlockEdges, sources_.size());
      const std::int64_t start = starts_[number];
      const std::int64_t count = starts_[number + 1] - start;
      std::array<std::uint16_t, kBlockEdges> room;
      const std::span<const std::uint16_t> places = marked_places(block, count, room.data());
      with_ends(sources_, targets_, block, [&](const auto* from, const auto* to) {
        copy_ends(from, places, block, rewriting.source_labels, sources + start);
        copy_ends(to, places, block, rewriting.target_labels, targets + start);
      });
      if (positions != nullptr) {
        for (std::int64_t i = 0; i < count; ++i) positions[start + i] = block.begin + places[i];
      }
      if (!rewriting.adds_reverses) return;
      std::copy_n(targets + start, count, sources + kept + start);
      std::copy_n(sources + start, count, targets + kept + start);
      if (positions != nullptr) std::copy_n(positions + start, count, positions + kept + start);
    });
    parallel_for(executor_, rewriting.added_loops, kGrain,
                 [=](std::int64_t begin, std::int64_t end) {
                   for (Out* ends : {sources + copied, targets + copied}) {
                     std::iota(ends + begin, ends + end, static_cast<Out>(begin));
                   }
                 });
  }

  Indices sources_;
  Indices targets_;
  const KeptEdges& out_;
  Executor& executor_;
  Buffer<std::uint8_t> own_marks_;
  std::uint8_t* marks_;
  std::vector<std::int64_t> starts_;
};

/// `ends` are the lists that give the number of nodes, if the caller does not.
std::int64_t node_count(std::optional<std::int64_t> given, std::initializer_list<Indices> ends,
                        Executor& executor) {
  std::int64_t count = given.value_or(0);
  if (!given) {
    for (const Indices list : ends) count = std::max(count, find_range(list, executor).max + 1);
  }
  require(count >= 0, "subgraph: num_nodes is ", count, ", but it must not be negative");
  require_memory("subgraph", static_cast<double>(count));
  return count;
}

using NodeFlags = std::span<const std::uint8_t>;

/// A byte for each node, which the cache holds better than a label, and the labels of the chosen.
class NodeTable {
 public:
  NodeTable(const ChosenNodes& chosen, std::initializer_list<Indices> ends, bool relabel,
            Executor& executor)
      : size_(chosen.mask ? std::ssize(*chosen.mask)
                          : node_count(chosen.num_nodes, ends, executor)),
        members_(size_),
        labels_(relabel ? size_ : 0),
        relabels_(relabel) {
    chosen.mask ? fill_from(*chosen.mask) : fill_from(chosen.nodes, chosen.labels, executor);
  }

  NodeFlags members() const { return {members_.data(), members_.data() + size_}; }
  const std::int64_t* labels() const { return relabels_ ? labels_.data() : nullptr; }

 private:
  void fill_from(std::span<const bool> mask) {
    // A mask that was viewed from bytes may hold any of their values.
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(mask.data());
    std::transform(bytes, bytes + size_, members_.data(), [](auto byte) { return byte != 0; });
    if (relabels_) {
      std::exclusive_scan(members_.data(), members_.data() + size_, labels_.data(),
                          std::int64_t{0});
    }
  }

  void fill_from(Indices nodes, std::optional<Indices> labels, Executor& executor) {
    check_bounds("subgraph", "subset", nodes, size_, executor);
    require(!labels || labels->size() == nodes.size(), "subgraph: each node needs one label");
    std::fill_n(members_.data(), size_, 0);
    for (std::int64_t i = 0; i < nodes.size(); ++i) {
      const std::int64_t node = nodes[i];
      const std::int64_t label = labels ? (*labels)[i] : i;
      members_[node] = label >= 0 ? 1 : 0;
      if (relabels_) labels_[node] = label;
    }
  }

  std::int64_t size_;
  Buffer<std::uint8_t> members_;
  Buffer<std::int64_t> labels_;
  bool relabels_;
};

template <typename Index>
void check_block(const Index* sources, const Index* targets, std::int64_t count,
                 std::int64_t num_sources, std::int64_t num_targets) {
  std::uint64_t outside = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    outside |= outside_bit(sources[i], num_sources) | outside_bit(targets[i], num_targets);
  }
  require<std::out_of_range>(!has_sign_bit(outside), "subgraph: an edge lies outside the ",
                             num_sources, " source nodes and ", num_targets, " target nodes");
}

void keep_between(Indices sources, Indices targets, NodeFlags has_source, NodeFlags has_target,
                  const Rewriting& labels, const KeptEdges& out, Executor& executor) {
  const auto mark = [=](const auto* from, const auto* to, Range block, std::uint8_t* marks) {
    check_block(from, to, block.size(), std::ssize(has_source), std::ssize(has_target));
    const std::uint8_t* near = has_source.data();
    const std::uint8_t* far = has_target.data();
    for (std::int64_t i = 0; i < block.size(); ++i) marks[i] = near[from[i]] & far[to[i]];
  };
  MarkedEdges(sources, targets, out, executor, mark).write(labels);
}

/// Flags in `reached` the far end of each edge whose near end is in `starts`.
void flag_far_ends(Indices near, Indices far, NodeFlags starts, std::uint8_t* reached,
                   Executor& executor) {
  const std::int64_t blocks = ceil_div(near.size(), kBlockEdges);
  parallel_each(executor, blocks, kBlocksPerGrain, [&](std::int64_t number) {
    const Range block = nth_piece(number, kBlockEdges, near.size());
    with_ends(near, far, block, [&](const auto* from, const auto* to) {
      const std::int64_t count = block.size();
      const std::uint8_t* is_start = starts.data();
      check_block(from, to, count, std::ssize(starts), std::ssize(starts));
      std::array<std::uint16_t, kBlockEdges> followed;
      std::int64_t found = 0;
      for (std::int64_t i = 0; i < count; found += is_start[from[i++]]) {
        followed[found] = static_cast<std::uint16_t>(i);
      }
      for (std::int64_t i = 0; i < found; ++i) {
        __atomic_store_n(reached + to[followed[i]], 1, __ATOMIC_RELAXED);
      }
    });
  });
}

/// Has its sign bit set if the two are equal. It vectorises without a 64-bit comparison.
constexpr std::uint64_t equal_bit(std::int64_t a, std::int64_t b) {
  const auto difference = static_cast<std::uint64_t>(a ^ b);
  return (difference - 1) & ~difference;
}

template <typename Index>
bool holds_loop(const Index* sources, const Index* targets, std::int64_t count) {
  std::uint64_t found = 0;
  for (std::int64_t i = 0; i < count; ++i) found |= equal_bit(sources[i], targets[i]);
  return has_sign_bit(found);
}

}  // namespace

void edges_between(Indices sources, Indices targets, const ChosenNodes& chosen,
                   const std::optional<ChosenNodes>& chosen_targets, bool relabel,
                   const KeptEdges& out, Executor& executor) {
  if (chosen_targets) {
    const NodeTable near(chosen, {sources}, relabel, executor);
    const NodeTable far(*chosen_targets, {targets}, relabel, executor);
    keep_between(sources, targets, near.members(), far.members(), {near.labels(), far.labels()},
                 out, executor);
  } else {
    const NodeTable both(chosen, {sources, targets}, relabel, executor);
    keep_between(sources, targets, both.members(), both.members(), {both.labels(), both.labels()},
                 out, executor);
  }
}

void edges_within_hops(Indices sources, Indices targets, const HopSearch& search,
                       const Result& nodes, const Result& places, const KeptEdges& out,
                       Executor& executor) {
  check_ends(sources, targets);
  const Indices seeds = search.seeds;
  const bool is_outward = search.is_outward;
  const std::int64_t size = node_count(search.num_nodes, {sources, targets}, executor);
  check_bounds("k_hop_subgraph", "node_idx", seeds, size, executor);
  std::vector<std::uint8_t> left(size);  // the nodes whose edges have been followed
  std::vector<std::uint8_t> reached(size);
  for (std::int64_t i = 0; i < seeds.size(); ++i) reached[seeds[i]] = 1;
  for (std::int64_t hop = 0; hop < search.hops && left != reached; ++hop) {
    left = reached;
    flag_far_ends(is_outward ? sources : targets, is_outward ? targets : sources, left,
                  reached.data(), executor);
  }

  const Buffer<std::int64_t> labels(size);
  std::int64_t* listed = nodes.allocate(std::ranges::count(reached, 1));
  for (std::int64_t node = 0, count = 0; node < size; ++node) {
    if (reached[node] != 0) listed[labels[node] = count++] = node;
  }
  std::int64_t* seed_places = places.allocate(seeds.size());
  for (std::int64_t i = 0; i < seeds.size(); ++i) seed_places[i] = labels[seeds[i]];

  const NodeFlags near = search.is_directed ? left : reached;
  const NodeFlags far = reached;
  const std::int64_t* numbers = search.relabel ? labels.data() : nullptr;
  keep_between(sources, targets, is_outward ? near : far, is_outward ? far : near,
               {numbers, numbers}, out, executor);
}

void edges_by_loops(Indices sources, Indices targets, KeptLoops kept, std::int64_t added,
                    const KeptEdges& out, Executor& executor) {
  require(added >= 0, "self_loops: num_nodes is ", added, ", but it must not be negative");
  require_memory("self_loops", 16 * static_cast<double>(added));
  require(out.is_wide || added <= (std::int64_t{1} << 31), "self_loops: 32 bits cannot number ",
          added, " nodes");
  const auto mark = [kept](const auto* from, const auto* to, Range block, std::uint8_t* marks) {
    const std::uint8_t others = kept == KeptLoops::only ? 0 : 1;
    if (kept == KeptLoops::all || !holds_loop(from, to, block.size())) {
      std::fill_n(marks, block.size(), others);
    } else {
      for (std::int64_t i = 0; i < block.size(); ++i) marks[i] = (from[i] == to[i]) ^ others;
    }
  };
  MarkedEdges(sources, targets, out, executor, mark).write({.added_loops = added});
}

bool has_self_loop(Indices sources, Indices targets, Executor& executor) {
  check_ends(sources, targets);
  std::atomic<bool> found{false};
  const std::int64_t blocks = ceil_div(sources.size(), kBlockEdges);
  parallel_each(executor, blocks, kBlocksPerGrain, [&](std::int64_t number) {
    const Range block = nth_piece(number, kBlockEdges, sources.size());
    const auto look = [&](const auto* from, const auto* to) {
      return holds_loop(from, to, block.size());
    };
    if (!found && with_ends(sources, targets, block, look)) found = true;
  });
  return found;
}

void drop_edges(Indices sources, Indices targets, double p, bool is_undirected, std::uint64_t seed,
                const KeptEdges& out, Executor& executor) {
  require(p >= 0 && p <= 1, "dropout_edge: p is ", p, ", but it must lie in [0, 1]");
  const auto least_kept = static_cast<std::uint64_t>(std::ldexp(p, 63));
  const auto mark = [=](const auto* from, const auto* to, Range block, std::uint8_t* marks) {
    for (std::int64_t i = 0; i < block.size(); ++i) {
      marks[i] = random_bits(seed, block.begin + i) >> 1 >= least_kept;
    }
    if (!is_undirected) return;
    for (std::int64_t i = 0; i < block.size(); ++i) marks[i] &= from[i] <= to[i];
  };
  MarkedEdges(sources, targets, out, executor, mark).write({.adds_reverses = is_undirected});
}

}  // namespace edgewise
