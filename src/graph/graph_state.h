// What a Graph and its copies share.
#pragma once

#include <array>
#include <atomic>

#include "edgewise/graph.h"
#include "graph/grouping.h"
#include "graph/kept_weights.h"
#include "graph/lazy.h"
#include "graph/row_orders.h"
#include "graph/staged_order.h"

namespace edgewise {

/// The edges again, with their rows in another order.
struct Reordering {
  std::atomic<std::int64_t> requests{0};
  Lazy<RowList> rows;
  Lazy<Grouping> sources;
  Lazy<Grouping> edge_ids;
};

struct Staging {
  std::atomic<std::int64_t> requests{0};
  Lazy<StagedOrder> order;
};

/// The sorted forms of the edges, for one choice of which end is the target.
struct SortedEdges {
  Lazy<Grouping> sources;
  Lazy<Grouping> edge_ids;
  std::array<Reordering, 2> reorderings;  // by RowOrder
  std::array<Staging, 3> stagings;        // likewise
  KeptWeights weights;
};

// Arrays are indexed by the end of an edge: 0 for the caller's sources, 1 for the targets.
struct Graph::State {
  std::int64_t edges = 0;
  std::array<std::int64_t, 2> nodes = {};
  IndexArray ends;  // [2, edges]
  std::array<SortedEdges, 2> sorted;

  Indices end(int which) const { return ends.view().slice(which * edges, (which + 1) * edges); }

  const Grouping& neighbours(int which, Executor& executor) {
    return sorted[which].sources.get(
        [&] { return group_by_key("Graph", end(which), nodes[which], end(1 - which), executor); });
  }
};

}  // namespace edgewise
