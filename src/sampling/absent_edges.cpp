// A seed gives an endless list of uniform pairs, and the sample is its first few that are neither
// edges nor repeats. It is the pairs that go into a hash table, with the edges streamed past it, so
// memory follows the result, and there is nothing to keep between calls. Where over half of all
// pairs would be refused, the absent ones are listed and shuffled instead.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <vector>

#include "edgewise/negatives.h"
#include "graph/grouping.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/random.h"
#include "sampling/node_pairs.h"

namespace edgewise {
namespace {

constexpr std::string_view kNegatives = "negative_sampling";
constexpr std::int64_t kPairBlock = 256;

class PairSpace {
 public:
  PairSpace(const Entries& edges, Pairs pairs)
      : sources_(edges.num_rows),
        has_loops_(pairs == Pairs::bipartite),
        choices_(has_loops_ ? edges.num_columns : std::max<std::int64_t>(sources_ - 1, 0)),
        is_unordered_(pairs == Pairs::undirected || pairs == Pairs::mirrored) {
    require(has_loops_ || edges.num_rows == edges.num_columns, kNegatives,
            ": only bipartite pairs may have two numbers of nodes");
  }

  bool has_loops() const { return has_loops_; }
  bool is_unordered() const { return is_unordered_; }

  double size() const {
    return static_cast<double>(sources_) * static_cast<double>(choices_) / (is_unordered_ ? 2 : 1);
  }

  NodePair draw(std::uint64_t seed, std::int64_t number) const {
    RandomStream random(seed, number);
    const std::int64_t source = random.below(sources_);
    const std::int64_t target = random.below(choices_);
    return {source, target + (static_cast<int>(!has_loops_) & static_cast<int>(target >= source))};
  }

  NodePair key(NodePair pair) const {
    if (!is_unordered_) return pair;
    const std::int64_t lower = pair.source < pair.target ? pair.source : pair.target;
    return {lower, pair.source ^ pair.target ^ lower};
  }

 private:
  std::int64_t sources_;
  bool has_loops_;
  std::int64_t choices_;
  bool is_unordered_;
};

class PairWriter {
 public:
  PairWriter(const Result& ends, std::int64_t count, Pairs pairs)
      : count_(count),
        is_mirrored_(pairs == Pairs::mirrored),
        sources_(ends.allocate((is_mirrored_ ? 4 : 2) * count)),
        targets_(sources_ + (is_mirrored_ ? 2 : 1) * count) {}

  void set(std::int64_t place, NodePair pair) const {
    if (is_mirrored_) {
      sources_[place] = targets_[count_ + place] = std::min(pair.source, pair.target);
      targets_[place] = sources_[count_ + place] = std::max(pair.source, pair.target);
    } else {
      sources_[place] = pair.source;
      targets_[place] = pair.target;
    }
  }

 private:
  std::int64_t count_;
  bool is_mirrored_;
  std::int64_t* sources_;
  std::int64_t* targets_;
};

Buffer<std::uint64_t> zeroed_words(int bits, Executor& executor) {
  Buffer<std::uint64_t> words(std::int64_t{1} << bits);
  parallel_for(executor, words.size(), 2 * kGrain, [&](std::int64_t begin, std::int64_t end) {
    std::fill(words.data() + begin, words.data() + end, 0);
  });
  return words;
}

/// The first `size` pairs of a seed's list. The table holds only their numbers, from which they are
/// drawn again. Threads may race, but of equal pairs the first always stays.
class CandidatePairs {
 public:
  CandidatePairs(const PairSpace& space, std::uint64_t seed, std::int64_t size, Executor& executor)
      : space_(space),
        seed_(seed),
        size_(size),
        slot_bits_(bits_above(2 * size)),
        filter_bits_(bits_above(size / 3)),
        slots_(zeroed_words(slot_bits_, executor)),
        filter_(zeroed_words(filter_bits_, executor)),
        is_struck_(size) {
    parallel_each(executor, ceil_div(size, kPairBlock), grain_for(8 * kPairBlock),
                  [&](std::int64_t block) { add(nth_piece(block, kPairBlock, size)); });
  }

  /// Returns whether all the edges lie within their bounds.
  bool strike(const Entries& edges, Executor& executor) {
    std::atomic<bool> is_inside = true;
    const std::int64_t count = edges.rows.size();
    parallel_each(executor, ceil_div(count, kPairBlock), grain_for(2 * kPairBlock),
                  [&](std::int64_t block) {
                    if (!strike(edges, nth_piece(block, kPairBlock, count))) is_inside = false;
                  });
    return is_inside;
  }

  /// Returns false, having written nothing, if fewer than `count` are left.
  bool write(std::int64_t count, Pairs pairs, const Result& ends, Executor& executor) const {
    const std::int64_t blocks = ceil_div(size_, kPairBlock);
    std::vector<std::int64_t> places(blocks + 1);
    for (std::int64_t block = 0; block < blocks; ++block) {
      const auto [begin, end] = nth_piece(block, kPairBlock, size_);
      places[block + 1] =
          places[block] + std::count(is_struck_.begin() + begin, is_struck_.begin() + end, 0);
    }
    if (places.back() < count) return false;
    const PairWriter writer(ends, count, pairs);
    parallel_each(executor, blocks, grain_for(4 * kPairBlock), [&](std::int64_t block) {
      const auto [begin, end] = nth_piece(block, kPairBlock, size_);
      for (std::int64_t i = begin, place = places[block]; i < end && place < count; ++i) {
        if (is_struck_[i] == 0) writer.set(place++, space_.draw(seed_, i));
      }
    });
    return true;
  }

 private:
  // A slot holds a pair's number plus one, under some bits of its hash that spare most redraws.
  static constexpr std::uint64_t kNumberMask = (std::uint64_t{1} << 48) - 1;

  static std::uint64_t tag_of(std::uint64_t hash) { return (hash << 32) & ~kNumberMask; }
  static std::int64_t number_in(std::uint64_t slot) {
    return static_cast<std::int64_t>(slot & kNumberMask) - 1;
  }
  // A pair sets two bits of a word of the filter, which turns away nearly all the edges.
  static std::uint64_t first_mark(std::uint64_t hash) { return hash >> 20 & 63; }
  static std::uint64_t second_mark(std::uint64_t hash) { return hash >> 26 & 63; }

  std::int64_t first_slot(std::uint64_t hash) const { return upper_bits(hash, slot_bits_); }
  std::int64_t next_slot(std::int64_t slot) const { return (slot + 1) & (slots_.size() - 1); }
  std::uint64_t& filter_word(std::uint64_t hash) { return filter_[upper_bits(hash, filter_bits_)]; }
  void strike(std::int64_t number) { __atomic_store_n(&is_struck_[number], 1, __ATOMIC_RELAXED); }

  bool holds(std::uint64_t slot, NodePair key) const {
    return (slot & ~kNumberMask) == tag_of(key.hash()) &&
           space_.key(space_.draw(seed_, number_in(slot))) == key;
  }

  void add(Range numbers) {
    std::array<NodePair, kPairBlock> keys;
    for (std::int64_t i = 0; i < numbers.size(); ++i) {
      keys[i] = space_.key(space_.draw(seed_, numbers.begin + i));
      __builtin_prefetch(&slots_[first_slot(keys[i].hash())], 1);
      __builtin_prefetch(&filter_word(keys[i].hash()), 1);
    }
    for (std::int64_t i = 0; i < numbers.size(); ++i) add(numbers.begin + i, keys[i]);
  }

  void add(std::int64_t number, NodePair key) {
    const std::uint64_t hash = key.hash();
    const std::uint64_t own = tag_of(hash) | static_cast<std::uint64_t>(number + 1);
    const std::uint64_t marks = std::uint64_t{1} << first_mark(hash) | std::uint64_t{1}
                                                                           << second_mark(hash);
    __atomic_fetch_or(&filter_word(hash), marks, __ATOMIC_RELAXED);
    for (std::int64_t at = first_slot(hash);;) {
      std::uint64_t held = __atomic_load_n(&slots_[at], __ATOMIC_RELAXED);
      if (held != 0 && !holds(held, key)) {
        at = next_slot(at);
      } else if (held != 0 && held < own) {
        return strike(number);
      } else if (__atomic_compare_exchange_n(&slots_[at], &held, own, false, __ATOMIC_RELAXED,
                                             __ATOMIC_RELAXED)) {
        if (held != 0) strike(number_in(held));
        return;
      }
    }
  }

  bool strike(const Entries& edges, Range positions) {
    std::array<NodePair, kPairBlock> suspects;
    std::int64_t count = 0;
    std::uint64_t outside = 0;
    const auto sift = [&](const auto* sources, const auto* targets) {
      for (std::int64_t first = positions.begin; first < positions.end; first += 64) {
        // A mask, because stores that depend on the filter would hold up the loads after them.
        std::uint64_t passed = 0;
        for (std::int64_t i = first, end = std::min(first + 64, positions.end); i < end; ++i) {
          outside |=
              outside_bit(sources[i], edges.num_rows) | outside_bit(targets[i], edges.num_columns);
          const std::uint64_t hash = space_.key({sources[i], targets[i]}).hash();
          const std::uint64_t word = filter_word(hash);
          passed |= (word >> first_mark(hash) & word >> second_mark(hash) & 1) << (i - first);
        }
        for (; passed != 0; passed &= passed - 1) {
          const std::int64_t i = first + std::countr_zero(passed);
          const NodePair key = suspects[count++] = space_.key({sources[i], targets[i]});
          __builtin_prefetch(&slots_[first_slot(key.hash())]);
        }
      }
    };
    edges.rows.visit([&](const auto* sources) {
      edges.columns.visit([&](const auto* targets) { sift(sources, targets); });
    });
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t at = first_slot(suspects[i].hash());
      while (slots_[at] != 0 && !holds(slots_[at], suspects[i])) at = next_slot(at);
      if (slots_[at] != 0) strike(number_in(slots_[at]));
    }
    return !has_sign_bit(outside);
  }

  PairSpace space_;
  std::uint64_t seed_;
  std::int64_t size_;
  int slot_bits_;
  int filter_bits_;
  Buffer<std::uint64_t> slots_;
  Buffer<std::uint64_t> filter_;
  std::vector<std::uint8_t> is_struck_;
};

/// There are at most twice as many pairs as edges and draws together.
void shuffle_absent_edges(const Entries& edges, Pairs pairs, std::int64_t count, std::uint64_t seed,
                          const Result& ends) {
  const PairSpace space(edges, pairs);
  const std::int64_t width = edges.num_columns;
  std::vector<std::uint8_t> is_edge(edges.num_rows * width);
  for (std::int64_t i = 0; i < edges.rows.size(); ++i) {
    const NodePair key = space.key({edges.rows[i], edges.columns[i]});
    is_edge[key.source * width + key.target] = 1;
  }
  std::vector<std::int64_t> absent;
  for (std::int64_t source = 0; source < edges.num_rows; ++source) {
    if (!space.has_loops()) is_edge[source * width + source] = 1;
    const std::int64_t first = source * width + (space.is_unordered() ? source : 0);
    for (std::int64_t cell = first; cell < (source + 1) * width; ++cell) {
      if (is_edge[cell] == 0) absent.push_back(cell);
    }
  }
  count = std::min(count, std::ssize(absent));
  const PairWriter writer(ends, count, pairs);
  RandomStream random(seed, 0);
  for (std::int64_t i = 0; i < count; ++i) {
    std::swap(absent[i], absent[i + random.below(std::ssize(absent) - i)]);
    NodePair pair = {absent[i] / width, absent[i] % width};
    if (space.is_unordered() && random.below(2) == 0) std::swap(pair.source, pair.target);
    writer.set(i, pair);
  }
}

/// The nodes on one side of a batch, numbered from zero within each graph.
class NodesByGraph {
 public:
  NodesByGraph(Indices graphs, std::int64_t num_graphs, Executor& executor)
      : groups_(group_by_key(kNegatives, graphs, num_graphs, std::nullopt, executor)),
        members_(groups_.items.view()),
        places_(members_.size()) {
    for (std::int64_t place = 0; place < members_.size(); ++place) places_[members_[place]] = place;
  }

  std::int64_t count(std::int64_t graph) const {
    return groups_.offsets[graph + 1] - groups_.offsets[graph];
  }

  std::int64_t local(std::int64_t graph, std::int64_t node) const {
    return (places_.empty() ? node : places_[node]) - groups_.offsets[graph];
  }

  std::int64_t global(std::int64_t graph, std::int64_t node) const {
    const std::int64_t place = groups_.offsets[graph] + node;
    return places_.empty() ? place : members_[place];
  }

 private:
  Grouping groups_;
  Indices members_;
  std::vector<std::int64_t> places_;
};

std::int64_t negatives_for(std::int64_t edges, double ratio) {
  return static_cast<std::int64_t>(std::min(ratio * static_cast<double>(edges), 0x1p62));
}

}  // namespace

void draw_absent_edges(const Entries& edges, Pairs pairs, std::int64_t count, std::uint64_t seed,
                       const Result& ends, Executor& executor) {
  check_pair_sizes(kNegatives, edges);
  require(count >= 0, kNegatives, ": the count is ", count, ", but it must not be negative");
  const PairSpace space(edges, pairs);
  count /= pairs == Pairs::mirrored ? 2 : 1;
  const double wanted = std::min(static_cast<double>(count), space.size());
  if (wanted == 0) {
    check_pair_ends(kNegatives, edges, executor);
    ends.allocate(0);
    return;
  }
  if (wanted > 1e6) require_memory(kNegatives, 64 * wanted);
  const double refused = (static_cast<double>(edges.rows.size()) + wanted) / space.size();
  if (refused >= 0.5) {
    check_pair_ends(kNegatives, edges, executor);
    return shuffle_absent_edges(edges, pairs, count, seed, ends);
  }
  const double enough = (wanted + 4 * std::sqrt(wanted * refused) + 2) / (1 - refused);
  for (auto size = static_cast<std::int64_t>(enough);; size *= 2) {
    CandidatePairs candidates(space, seed, size, executor);
    if (!candidates.strike(edges, executor)) check_pair_ends(kNegatives, edges, executor);
    if (candidates.write(count, pairs, ends, executor)) return;
  }
}

void draw_absent_edges_by_graph(const BatchOfEdges& batch, Pairs pairs,
                                std::optional<std::int64_t> count, double ratio, std::uint64_t seed,
                                const Result& ends, Executor& executor) {
  const Indices target_graphs =
      pairs == Pairs::bipartite ? batch.target_graphs : batch.source_graphs;
  const Entries all = {batch.sources, batch.targets, batch.source_graphs.size(),
                       target_graphs.size()};
  check_pair_sizes(kNegatives, all);
  check_pair_ends(kNegatives, all, executor);
  require(ratio >= 0 && std::isfinite(ratio), kNegatives, ": the ratio is ", ratio,
          ", but it must be finite, and not negative");
  const std::int64_t last = std::max({find_range(batch.source_graphs, executor).max,
                                      find_range(target_graphs, executor).max, std::int64_t{-1}});
  if (last > 1'000'000) require_memory(kNegatives, 64 * static_cast<double>(last));
  const std::int64_t graphs = last + 1;
  const NodesByGraph sources(batch.source_graphs, graphs, executor);
  const NodesByGraph targets(target_graphs, graphs, executor);
  std::vector<std::int64_t> owners(batch.sources.size());
  parallel_each(executor, std::ssize(owners), kGrain,
                [&](std::int64_t i) { owners[i] = batch.source_graphs[batch.sources[i]]; });
  const Grouping edges = group_by_key(kNegatives, owners, graphs, std::nullopt, executor);
  const Indices order = edges.items.view();

  std::vector<std::vector<std::int64_t>> drawn(graphs);
  const std::int64_t grain = grain_for_rows(graphs, std::ssize(owners), 32);
  parallel_for(executor, graphs, grain, [&](std::int64_t begin, std::int64_t end) {
    ThreadPool alone(1);
    std::vector<std::int64_t> rows;
    std::vector<std::int64_t> columns;
    for (std::int64_t graph = begin; graph < end; ++graph) {
      const Range own = {edges.offsets[graph], edges.offsets[graph + 1]};
      rows.clear();
      columns.clear();
      for (std::int64_t place = own.begin; place < own.end; ++place) {
        const std::int64_t edge = order.size() > 0 ? order[place] : place;
        if (target_graphs[batch.targets[edge]] != graph) continue;
        rows.push_back(sources.local(graph, batch.sources[edge]));
        columns.push_back(targets.local(graph, batch.targets[edge]));
      }
      draw_absent_edges({rows, columns, sources.count(graph), targets.count(graph)}, pairs,
                        count.value_or(negatives_for(own.size(), ratio)), random_bits(seed, graph),
                        drawn[graph], alone);
    }
  });

  std::vector<std::int64_t> places(graphs + 1);
  for (std::int64_t graph = 0; graph < graphs; ++graph) {
    places[graph + 1] = places[graph] + std::ssize(drawn[graph]) / 2;
  }
  const PairWriter writer(ends, places.back(), Pairs::directed);
  parallel_each(executor, graphs, grain, [&](std::int64_t graph) {
    const std::vector<std::int64_t>& own = drawn[graph];
    for (std::int64_t i = 0, size = std::ssize(own) / 2; i < size; ++i) {
      writer.set(places[graph] + i,
                 {sources.global(graph, own[i]), targets.global(graph, own[size + i])});
    }
  });
}

}  // namespace edgewise
