#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

using NodeArguments = std::tuple<std::int64_t, MaybeTensor>;
using RelationArguments =
    std::tuple<int, int, TensorHandle, TensorHandle, MaybeTensor, MaybeTensor>;

/// Views of any number of tensors, which stay valid for as long as this does.
class Views {
 public:
  Indices ids(nb::handle tensor) { return indices(held_.emplace_back(tensor)); }

  std::optional<Input> times(MaybeTensor tensor) {
    return tensor ? std::optional(input(held_.emplace_back(*tensor))) : std::nullopt;
  }

  std::optional<std::span<const double>> weights(MaybeTensor tensor) {
    const std::optional<Input> values = times(tensor);
    if (!values) return std::nullopt;
    require<TypeError>(values->dtype == DType::float64, "edgewise: weights must be float64");
    return std::span(static_cast<const double*>(values->data), values->size());
  }

 private:
  std::deque<Tensor> held_;
};

void new_graph(SamplingGraph* self, const std::vector<NodeArguments>& given_types,
               const std::vector<RelationArguments>& given_relations) {
  Views views;
  std::vector<NodeType> types;
  types.reserve(given_types.size());
  for (const auto& [count, times] : given_types) types.push_back({count, views.times(times)});
  std::vector<Relation> relations;
  relations.reserve(given_relations.size());
  for (const auto& [source_type, target_type, sources, targets, times, weights] : given_relations) {
    relations.push_back({source_type, target_type, views.ids(sources), views.ids(targets),
                         views.times(times), views.weights(weights)});
  }
  TorchExecutor executor(TorchExecutor::KeepingGil{});
  new (self) SamplingGraph(types, relations, executor);
}

std::int64_t count_edges_into(const SamplingGraph& graph, int relation, const Tensor& targets) {
  TorchExecutor executor;
  return graph.count_edges_into(relation, indices(targets), executor);
}

nb::typed<nb::object, Tensor> list_edges_into(const SamplingGraph& graph, int relation,
                                              const Tensor& targets, std::string_view name) {
  const auto part = parse<EdgePart, 3>(name, {"source", "target", "id"});
  return nb::object(new_tensors<1>([&](const auto& out, Executor& executor) {
    graph.list_edges_into(relation, indices(targets), part, out[0], executor);
  })[0]);
}

void new_sampler(NeighborSampler* self, const SamplingGraph& graph,
                 std::vector<std::vector<std::int64_t>> fanouts, bool replace, bool disjoint,
                 bool most_recent, bool labor, std::string_view subgraph, std::vector<int> mirrors,
                 int spares, bool numbers_by_place) {
  new (self) NeighborSampler(
      graph, {.fanouts = std::move(fanouts),
              .replace = replace,
              .disjoint = disjoint,
              .most_recent = most_recent,
              .labor = labor,
              .subgraph = parse<Subgraph, 3>(subgraph, {"directional", "bidirectional", "induced"}),
              .mirrors = std::move(mirrors),
              .spares = spares,
              .numbers_by_place = numbers_by_place});
}

void new_link_sampler(LinkSampler* self, const NeighborSampler& sampler, int source_type,
                      int target_type, std::string_view mode, double amount,
                      MaybeTensor source_weights, MaybeTensor target_weights) {
  Views views;
  new (self) LinkSampler(sampler, source_type, target_type,
                         {parse<NegativeMode, 3>(mode, {"none", "binary", "triplet"}), amount,
                          views.weights(source_weights), views.weights(target_weights)});
}

}  // namespace

void bind_sampling(nb::module_& module) {
  nb::class_<SamplingGraph>(module, "SamplingGraph")
      .def("__init__", new_graph, "node_types"_a, "relations"_a)
      .def("num_edges", &SamplingGraph::num_edges, "relation"_a)
      .def("count_edges_into", with_tensors(count_edges_into), "relation"_a, "targets"_a)
      .def("list_edges_into", with_tensors(list_edges_into), "relation"_a, "targets"_a, "part"_a);
  nb::class_<NeighborSampler>(module, "NeighborSampler")
      .def("__init__", new_sampler, "graph"_a, "fanouts"_a, "replace"_a, "disjoint"_a,
           "most_recent"_a, "labor"_a, "subgraph"_a, "mirrors"_a, "spares"_a, "numbers_by_place"_a);
  nb::class_<LinkSampler>(module, "LinkSampler")
      .def("__init__", new_link_sampler, "sampler"_a, "source_type"_a, "target_type"_a, "mode"_a,
           "amount"_a, "source_weights"_a, "target_weights"_a);
}

}  // namespace edgewise::bindings
