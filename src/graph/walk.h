// The order in which SpMM visits a graph's targets. Each target keeps its edges in the caller's
// order, so the order changes the speed and never the result.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/graph.h"

namespace edgewise {

class KeptWeights;
struct StagedOrder;

enum class RowOrder : std::uint8_t {
  /// Rows of equal length follow one another, so that the processor predicts where each ends.
  by_degree,
  /// Rows that share sources follow one another, so that those sources stay in the cache.
  by_community,
  by_id,
};

struct Walk {
  RowOrder order;
  std::span<const std::int64_t> offsets;
  Indices sources;
  /// The target of each row; null for `by_id`.
  const std::int32_t* targets = nullptr;

  /// Walks by id until `wanted` has been asked for often enough to repay building it, unless it is
  /// wanted `at_once`, and for good if the graph turns out not to profit.
  static Walk of(const Graph& graph, RowOrder wanted, Executor& executor, bool at_once = false);

  /// The caller's number for each edge; empty if that is its position.
  Indices edge_ids(const Graph& graph, Executor& executor) const;

  /// The same in two steps. Null until it has been asked for often enough to repay building it.
  const StagedOrder* staged_edge_ids(const Graph& graph, Executor& executor) const;

  static KeptWeights& kept_weights(const Graph& graph);
};

}  // namespace edgewise
