#include "graph/walk.h"

#include "graph/graph_state.h"

namespace edgewise {

Walk Walk::of(const Graph& graph, RowOrder wanted, Executor& executor, bool at_once) {
  const Walk plain = {RowOrder::by_id, graph.offsets(executor), graph.sorted_sources(executor)};
  const bool by_degree = wanted == RowOrder::by_degree;
  if (wanted == RowOrder::by_id || plain.sources.is_wide() || needs_wide_index(graph.num_edges()) ||
      (!by_degree && graph.num_sources() != graph.num_targets())) {
    return plain;
  }
  // An order costs about this many SpMMs to build. A mini-batch is gone before it has had as many.
  const std::int64_t requests_before_building = by_degree ? 3 : 7;
  Reordering& reordering =
      graph.state_->sorted[graph.target_end_].reorderings[static_cast<std::size_t>(wanted)];
  const bool is_due = reordering.requests++ >= requests_before_building;
  if (!is_due && !at_once && !reordering.rows.peek()) return plain;

  const RowList& rows = reordering.rows.get([&] {
    return by_degree ? order_by_degree(plain.offsets, executor)
                     : order_by_community(plain.offsets,
                                          static_cast<const std::int32_t*>(plain.sources.data()));
  });
  if (rows.empty()) return plain;
  const Grouping& moved = reordering.sources.get(
      [&] { return reorder_rows(rows, plain.offsets, plain.sources, executor); });
  return {wanted, moved.offset_span(), moved.items.view(), rows.data()};
}

Indices Walk::edge_ids(const Graph& graph, Executor& executor) const {
  const Indices sorted_ids = graph.sorted_edge_ids(executor);
  if (order == RowOrder::by_id) return sorted_ids;
  Reordering& reordering =
      graph.state_->sorted[graph.target_end_].reorderings[static_cast<std::size_t>(order)];
  const auto build = [&] {
    Grouping ids =
        reorder_rows(*reordering.rows.peek(), graph.offsets(executor), sorted_ids, executor);
    ids.offsets = {};
    return ids;
  };
  return reordering.edge_ids.get(build).items.view();
}

const StagedOrder* Walk::staged_edge_ids(const Graph& graph, Executor& executor) const {
  Staging& staging =
      graph.state_->sorted[graph.target_end_].stagings[static_cast<std::size_t>(order)];
  if (staging.requests++ == 0) return nullptr;
  return &staging.order.get([&] { return stage_order(edge_ids(graph, executor), executor); });
}

KeptWeights& Walk::kept_weights(const Graph& graph) {
  return graph.state_->sorted[graph.target_end_].weights;
}

}  // namespace edgewise
