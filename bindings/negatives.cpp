// Negative examples, and the steps of GraphSAINT's loaders.
#include "edgewise/negatives.h"

#include "edgewise/saint.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

Pairs parse_pairs(std::string_view name) {
  return parse<Pairs, 4>(name, {"bipartite", "directed", "undirected", "mirrored"});
}

Entries edges_within(const Tensor& edge_index, std::int64_t num_sources, std::int64_t num_targets) {
  const auto [sources, targets] = edge_rows(edge_index);
  return {sources, targets, num_sources, num_targets};
}

TensorList absent_edges(const Tensor& edge_index, std::int64_t num_sources,
                        std::int64_t num_targets, std::string_view pairs, std::int64_t count,
                        std::uint64_t seed) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    draw_absent_edges(edges_within(edge_index, num_sources, num_targets), parse_pairs(pairs), count,
                      seed, out[0], executor);
  });
}

TensorList absent_edges_by_graph(const Tensor& edge_index, const Tensor& source_graphs,
                                 const Tensor& target_graphs, std::string_view pairs,
                                 std::optional<std::int64_t> count, double ratio,
                                 std::uint64_t seed) {
  const auto ends = edge_rows(edge_index);
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    draw_absent_edges_by_graph({ends[0], ends[1], indices(source_graphs), indices(target_graphs)},
                               parse_pairs(pairs), count, ratio, seed, out[0], executor);
  });
}

TensorList absent_targets(const Tensor& edge_index, std::int64_t num_nodes, bool allows_loops,
                          std::uint64_t seed) {
  const Entries edges = edges_within(edge_index, num_nodes, num_nodes);
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    draw_absent_targets(edges, allows_loops, seed, out[0].allocate(edges.rows.size()), executor);
  });
}

bool can_draw_targets(const Tensor& edge_index, std::int64_t num_nodes, bool allows_loops) {
  TorchExecutor executor;
  return has_absent_targets(edges_within(edge_index, num_nodes, num_nodes), allows_loops, executor);
}

TensorList saint_edges(const PatternArgument& graph, const PatternArgument& by_column,
                       std::int64_t draws, std::uint64_t seed) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    draw_saint_edges(*graph, *by_column, draws, seed, out[0], executor);
  });
}

TensorList distinct(const Tensor& nodes, std::int64_t num_nodes) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    distinct_nodes(indices(nodes), num_nodes, out[0], executor);
  });
}

TensorList coverage(const PatternArgument& graph, const PatternArgument& samples) {
  return new_tensors<2>([&](const auto& out, Executor& executor) {
    count_coverage(*graph, *samples, out[0].allocate(graph->num_rows()),
                   out[1].allocate(graph->size()), executor);
  });
}

}  // namespace

void bind_negatives(nb::module_& module) {
  module.def("draw_absent_edges", with_tensors(absent_edges), "edge_index"_a, "num_sources"_a,
             "num_targets"_a, "pairs"_a, "count"_a, "seed"_a);
  module.def("draw_absent_edges_by_graph", with_tensors(absent_edges_by_graph), "edge_index"_a,
             "source_graphs"_a, "target_graphs"_a, "pairs"_a, "count"_a, "ratio"_a, "seed"_a);
  module.def("draw_absent_targets", with_tensors(absent_targets), "edge_index"_a, "num_nodes"_a,
             "allows_loops"_a, "seed"_a);
  module.def("has_absent_targets", with_tensors(can_draw_targets), "edge_index"_a, "num_nodes"_a,
             "allows_loops"_a);
  module.def("draw_saint_edges", with_tensors(saint_edges), "graph"_a, "by_column"_a, "draws"_a,
             "seed"_a);
  module.def("distinct_nodes", with_tensors(distinct), "nodes"_a, "num_nodes"_a);
  module.def("count_coverage", with_tensors(coverage), "graph"_a, "samples"_a);
}

}  // namespace edgewise::bindings
