// The edges are grouped by source. A short row goes into a small hash set, and targets are drawn
// until one misses it. For a row that may hold half of all targets, the absent ones are listed.
#include <algorithm>
#include <vector>

#include "edgewise/negatives.h"
#include "graph/grouping.h"
#include "runtime/parallel.h"
#include "runtime/random.h"
#include "sampling/node_pairs.h"

namespace edgewise {
namespace {

constexpr std::string_view kTriples = "structured_negative_sampling";

class SourceGroups {
 public:
  SourceGroups(const Entries& edges, bool allows_loops, Executor& executor)
      : edges_(edges), allows_loops_(allows_loops) {
    check_pair_sizes(kTriples, edges);
    check_pair_ends(kTriples, edges, executor);
    require(edges.num_rows == edges.num_columns, kTriples, ": the graph must not be bipartite");
    // Where nodes far outnumber the edges, no row is long, and sources can share a group.
    const std::int64_t count = edges.rows.size();
    if (edges.num_rows <= 4 * (count + 1)) {
      groups_ = group_by_key(kTriples, edges.rows, edges.num_rows, std::nullopt, executor);
    } else {
      const int bits = bits_above(count);
      std::vector<std::int64_t> keys(count);
      parallel_each(executor, count, kGrain, [&](std::int64_t i) {
        keys[i] = upper_bits(NodePair{0, edges.rows[i]}.hash(), bits);
      });
      groups_ = group_by_key(kTriples, keys, std::int64_t{1} << bits, std::nullopt, executor);
    }
    order_ = groups_.items.view();
  }

  std::int64_t count() const { return groups_.offsets.size() - 1; }
  Range operator[](std::int64_t group) const {
    return {groups_.offsets[group], groups_.offsets[group + 1]};
  }
  std::int64_t edge_at(std::int64_t place) const {
    return order_.size() > 0 ? order_[place] : place;
  }

  /// Such a group has just one source.
  bool is_long(Range group) const {
    return group.size() > 0 && 2 * (group.size() + 1) > edges_.num_columns;
  }

  std::vector<std::int64_t> absent_targets(Range long_group) const {
    std::vector<std::uint8_t> is_taken(edges_.num_columns);
    if (!allows_loops_) is_taken[edges_.rows[edge_at(long_group.begin)]] = 1;
    for (std::int64_t place = long_group.begin; place < long_group.end; ++place) {
      is_taken[edges_.columns[edge_at(place)]] = 1;
    }
    std::vector<std::int64_t> absent;
    for (std::int64_t target = 0; target < edges_.num_columns; ++target) {
      if (is_taken[target] == 0) absent.push_back(target);
    }
    return absent;
  }

 private:
  const Entries& edges_;
  bool allows_loops_;
  Grouping groups_;
  Indices order_;
};

class PairSet {
 public:
  /// Empties it, and makes room for `size` pairs.
  void reset(std::int64_t size) {
    bits_ = bits_above(4 * size);
    slots_.assign(std::size_t{1} << bits_, kNone);
  }

  void add(NodePair pair) { slots_[slot_for(pair)] = pair; }
  bool contains(NodePair pair) const { return slots_[slot_for(pair)].source >= 0; }

 private:
  static constexpr NodePair kNone = {-1, -1};

  std::size_t slot_for(NodePair pair) const {
    std::size_t at = upper_bits(pair.hash(), bits_);
    while (slots_[at].source >= 0 && slots_[at] != pair) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  int bits_ = 1;
  std::vector<NodePair> slots_;
};

}  // namespace

void draw_absent_targets(const Entries& edges, bool allows_loops, std::uint64_t seed,
                         std::int64_t* targets, Executor& executor) {
  const SourceGroups groups(edges, allows_loops, executor);
  const auto draw_listed = [&](Range group, RandomStream random) {
    const std::vector<std::int64_t> absent = groups.absent_targets(group);
    require(!absent.empty(), kTriples, ": node ", edges.rows[groups.edge_at(group.begin)],
            " has an edge to every ", allows_loops ? "" : "other ",
            "node, so there is no negative to draw for it");
    for (std::int64_t place = group.begin; place < group.end; ++place) {
      targets[groups.edge_at(place)] = absent[random.below(std::ssize(absent))];
    }
  };
  const auto draw_until_absent = [&](Range group, RandomStream random, PairSet& taken) {
    taken.reset(group.size());
    for (std::int64_t place = group.begin; place < group.end; ++place) {
      const std::int64_t edge = groups.edge_at(place);
      taken.add({edges.rows[edge], edges.columns[edge]});
    }
    for (std::int64_t place = group.begin; place < group.end; ++place) {
      const std::int64_t edge = groups.edge_at(place);
      NodePair pair = {edges.rows[edge], 0};
      do {
        pair.target = random.below(edges.num_columns);
      } while (taken.contains(pair) || (!allows_loops && pair.target == pair.source));
      targets[edge] = pair.target;
    }
  };
  const std::int64_t grain = grain_for_rows(groups.count(), edges.rows.size(), 8);
  parallel_for(executor, groups.count(), grain, [&](std::int64_t begin, std::int64_t end) {
    PairSet taken;
    for (std::int64_t i = begin; i < end; ++i) {
      if (groups.is_long(groups[i])) {
        draw_listed(groups[i], RandomStream(seed, i));
      } else if (groups[i].size() > 0) {
        draw_until_absent(groups[i], RandomStream(seed, i), taken);
      }
    }
  });
}

bool has_absent_targets(const Entries& edges, bool allows_loops, Executor& executor) {
  const SourceGroups groups(edges, allows_loops, executor);
  for (std::int64_t i = 0; i < groups.count(); ++i) {
    if (groups.is_long(groups[i]) && groups.absent_targets(groups[i]).empty()) return false;
  }
  return true;
}

}  // namespace edgewise
