// Walks, subgraphs and node orders.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

TensorList weight_sums(const PatternArgument& edges, const Tensor& weights) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    accumulate_row_weights(*edges, span_of<double>(weights),
                           out[0].template allocate<double>(edges->size()), executor);
  });
}

/// Each relation is a pattern, its weight sums and its edge ids. With a bias there is just one.
TensorList walk(const std::vector<std::tuple<PatternHandle, MaybeTensor, MaybeTensor>>& given,
                const Tensor& starts, std::int64_t length,
                std::optional<std::tuple<double, double>> bias, std::uint64_t seed,
                bool with_edges) {
  std::deque<PatternArgument> patterns;
  std::deque<OptionalTensor> lists;
  std::vector<Transitions> relations;
  relations.reserve(given.size());
  for (const auto& [pattern, sums, ids] : given) {
    relations.push_back({*patterns.emplace_back(pattern), span_of<double>(lists.emplace_back(sums)),
                         indices(lists.emplace_back(ids)).value_or(Indices())});
  }
  const std::int64_t count = starts.size();
  require_memory("walk",
                 (with_edges ? 16 : 8) * static_cast<double>(count) * static_cast<double>(length));
  return new_tensors<2>([&](const auto& out, Executor& executor) {
    const Walks walks = {indices(starts), length, seed, out[0].allocate(count * (length + 1)),
                         with_edges ? out[1].allocate(count * length) : nullptr};
    if (!bias) return metapath_walk(relations, walks, executor);
    random_walk(relations.at(0), walks, {std::get<0>(*bias), std::get<1>(*bias)}, executor);
  });
}

TensorList within(const PatternArgument& graph, const Tensor& seeds, std::int64_t hops) {
  return new_tensors<2>([&](const auto& out, Executor&) {
    nodes_within(*graph, indices(seeds), hops, out[0], out[1]);
  });
}

TensorList by_degree(const PatternArgument& graph, std::int64_t draws, std::uint64_t seed) {
  return new_tensors<1>(
      [&](const auto& out, Executor&) { draw_nodes_by_degree(*graph, draws, seed, out[0]); });
}

TensorList edge_ends(const PatternArgument& graph, const PatternArgument& transposed,
                     std::int64_t draws, std::uint64_t seed) {
  return new_tensors<1>([&](const auto& out, Executor&) {
    draw_edge_ends(*graph, *transposed, draws, seed, out[0]);
  });
}

TensorList egos(const PatternArgument& graph, const Tensor& seeds, std::int64_t depth,
                std::int64_t fanout, bool replace, std::uint64_t seed) {
  return new_tensors<6>([&](const auto& out, Executor& executor) {
    ego_networks(*graph, indices(seeds), {depth, fanout, replace, seed},
                 {out[0], out[1], out[2], out[3], out[4], out[5]}, executor);
  });
}

/// The nodes of each type, the sources, targets and positions of each relation, and any trees.
TensorList exported(const TypedSample& sample) {
  TensorList lists;
  const auto add = [&](const std::vector<std::int64_t>& list) {
    nb::object tensor;
    std::ranges::copy(list, result_in(tensor).allocate(std::ssize(list)));
    lists.append(tensor);
  };
  std::ranges::for_each(sample.nodes, add);
  for (const auto& edges : sample.edges) {
    for (const auto* list : {&edges.sources, &edges.targets, &edges.positions}) add(*list);
  }
  std::ranges::for_each(sample.trees, add);
  return lists;
}

TensorList by_budget(
    const std::vector<std::tuple<TensorHandle, std::vector<std::int64_t>>>& given_types,
    const std::vector<std::tuple<int, int, PatternHandle>>& given_relations, std::int64_t row_limit,
    std::uint64_t seed) {
  std::deque<Tensor> seeds;
  std::deque<PatternArgument> patterns;
  std::vector<BudgetedType> types;
  std::vector<TypedEdges> relations;
  types.reserve(given_types.size());
  relations.reserve(given_relations.size());
  for (const auto& [nodes, counts] : given_types) {
    types.push_back({indices(seeds.emplace_back(nodes)), counts});
  }
  for (const auto& [source, target, pattern] : given_relations) {
    relations.push_back({source, target, *patterns.emplace_back(pattern)});
  }
  const TypedSample sample = [&] {
    const nb::gil_scoped_release released;
    return sample_by_budget(types, relations, row_limit, seed);
  }();
  return exported(sample);
}

using PatternRelation = std::tuple<int, int, PatternHandle, std::vector<std::int64_t>, MaybeTensor,
                                   MaybeTensor, MaybeTensor>;

/// The lists, and then the nodes and the edges of each hop.
nb::typed<nb::tuple, TensorList, TypedSample::Lists, TypedSample::Lists> from_patterns(
    const std::vector<PatternRelation>& given_relations,
    const std::vector<std::tuple<int, TensorHandle, MaybeTensor>>& given_seeds, int node_types,
    bool replace, bool disjoint, bool most_recent, bool induced, std::uint64_t seed) {
  std::deque<OptionalTensor> held;
  std::deque<PatternArgument> patterns;
  std::vector<SampledRelation> relations;
  std::vector<Seeds> seeds;
  relations.reserve(given_relations.size());
  seeds.reserve(given_seeds.size());
  const auto view = [&](const MaybeTensor& tensor) { return input(held.emplace_back(tensor)); };
  for (const auto& [source, target, pattern, fanouts, edge_times, source_times, weights] :
       given_relations) {
    relations.push_back({{source, target, *patterns.emplace_back(pattern)},
                         fanouts,
                         view(edge_times),
                         view(source_times),
                         view(weights)});
  }
  for (const auto& [type, nodes, times] : given_seeds) {
    seeds.push_back({type, indices(*held.emplace_back(nodes)), view(times)});
  }
  const TypedSample sample = [&] {
    const nb::gil_scoped_release released;
    return sample_patterns(relations, seeds,
                           {node_types, replace, disjoint, most_recent, induced, seed});
  }();
  TypedSample::Lists edges_per_hop;
  for (const auto& edges : sample.edges) edges_per_hop.push_back(edges.per_hop);
  return nb::make_tuple(exported(sample), sample.nodes_per_hop, edges_per_hop);
}

TensorList some_entries(const Tensor& offsets, const Tensor& rows, std::int64_t count,
                        double factor, std::uint64_t seed) {
  return new_tensors<1>([&](const auto& out, Executor&) {
    sample_entries(span_of<std::int64_t>(offsets), indices(rows), count, factor, seed, out[0]);
  });
}

TensorList order(const PatternArgument& graph, bool by_bandwidth) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    (by_bandwidth ? reverse_cuthill_mckee : locality_order)(
        *graph, out[0].allocate(graph->num_rows()), executor);
  });
}

TensorList matching(const PatternArgument& graph, const OptionalTensor& weights,
                    std::uint64_t seed) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    match_greedily(*graph, span_of<double>(weights), seed, out[0].allocate(graph->num_rows()),
                   executor);
  });
}

void fill_parts(const PatternArgument& graph, const OptionalTensor& weights, std::int64_t num_parts,
                const Tensor& parts) {
  TorchExecutor executor;
  fill_empty_parts(*graph, span_of<std::int64_t>(weights), num_parts,
                   index_output(parts, graph->num_rows()), executor);
}

}  // namespace

void bind_traversal(nb::module_& module) {
  module.def("accumulate_row_weights", with_tensors(weight_sums), "edges"_a, "weights"_a);
  module.def("walk", with_tensors(walk), "relations"_a, "starts"_a, "length"_a, "bias"_a, "seed"_a,
             "with_edges"_a, "The edges are None unless asked for.");
  module.def("nodes_within", with_tensors(within), "graph"_a, "seeds"_a, "hops"_a);
  module.def("draw_nodes_by_degree", with_tensors(by_degree), "graph"_a, "draws"_a, "seed"_a);
  module.def("draw_edge_ends", with_tensors(edge_ends), "graph"_a, "transposed"_a, "draws"_a,
             "seed"_a);
  module.def("ego_networks", with_tensors(egos), "graph"_a, "seeds"_a, "depth"_a, "fanout"_a,
             "replace"_a, "seed"_a);
  module.def("sample_by_budget", by_budget, "types"_a, "relations"_a, "row_limit"_a, "seed"_a);
  module.def("sample_patterns", from_patterns, "relations"_a, "seeds"_a, "node_types"_a,
             "replace"_a, "disjoint"_a, "most_recent"_a, "induced"_a, "seed"_a);
  module.def("sample_entries", with_tensors(some_entries), "ptr"_a, "rows"_a, "count"_a, "factor"_a,
             "seed"_a);
  module.def("order_nodes", with_tensors(order), "graph"_a, "by_bandwidth"_a);
  module.def("match_greedily", with_tensors(matching), "graph"_a, "weights"_a, "seed"_a);
  module.def("fill_empty_parts", with_tensors(fill_parts), "graph"_a, "weights"_a, "num_parts"_a,
             "parts"_a);
}

}  // namespace edgewise::bindings
