#include <nanobind/stl/tuple.h>

#include "edgewise/partial_attention.h"
#include "edgewise/shared_attention.h"
#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {
namespace {

/// The score's name, its scale or negative slope, dropout, its seed, and whether weights are
/// reported before it.
using Settings = std::tuple<std::string_view, double, double, std::uint64_t, bool>;

Attention attention_of(const Tensor& query, const Tensor& key, const Tensor& value,
                       const OptionalTensor& edge, const OptionalTensor& projection,
                       const OptionalTensor& vector, const Settings& settings) {
  require(value.ndim() == 3, "edgewise: value must have the shape [sources, heads, columns]");
  const auto& [score, factor, dropout, seed, before_dropout] = settings;
  return {parse<Score, 3>(score, {"gat", "gatv2", "dot"}),
          value.shape(1),
          input(query),
          input(key),
          input(value),
          edge ? std::optional(EdgeFeatures{input(*edge), input(projection)}) : std::nullopt,
          input(vector),
          factor,
          factor,
          dropout,
          seed,
          before_dropout};
}

void bind_attention(nb::module_& module) {
  module.def(
      "attention",
      with_tensors(+[](const Graph& graph, bool reverse, const Tensor& query, const Tensor& key,
                       const Tensor& value, const OptionalTensor& edge,
                       const OptionalTensor& projection, const OptionalTensor& vector,
                       Settings settings, const OptionalTensor& edge_ids, const Tensor& out,
                       const Tensor& normalizers, const OptionalTensor& weights) {
        TorchExecutor executor;
        partial_attention(oriented(graph, reverse),
                          {attention_of(query, key, value, edge, projection, vector, settings),
                           span_of<std::int64_t>(edge_ids)},
                          {output(out), output(normalizers), output(weights)}, executor);
      }),
      "plan"_a, "reverse"_a, "query"_a, "key"_a, "value"_a, "edge"_a, "projection"_a, "vector"_a,
      "settings"_a, "edge_ids"_a, "out"_a, "normalizers"_a, "weights"_a);

  module.def(
      "attention_backward",
      with_tensors(
          +[](const Graph& graph, bool reverse, const Tensor& query, const Tensor& key,
              const Tensor& value, const OptionalTensor& edge, const OptionalTensor& projection,
              const OptionalTensor& vector, Settings settings, const OptionalTensor& edge_ids,
              const Tensor& out, const Tensor& normalizers, const OptionalTensor& weights,
              const Tensor& grad, const OptionalTensor& grad_weights, const Tensor& grad_query,
              const Tensor& grad_key, const Tensor& grad_value, const OptionalTensor& grad_edge,
              const OptionalTensor& grad_projection, const OptionalTensor& grad_vector) {
            TorchExecutor executor;
            partial_attention_backward(
                oriented(graph, reverse),
                {attention_of(query, key, value, edge, projection, vector, settings),
                 span_of<std::int64_t>(edge_ids)},
                {input(out), input(normalizers), input(weights)}, input(grad), input(grad_weights),
                {output(grad_query),
                 output(grad_key),
                 output(grad_value),
                 {output(grad_edge), output(grad_projection)},
                 output(grad_vector)},
                executor);
          }),
      "plan"_a, "reverse"_a, "query"_a, "key"_a, "value"_a, "edge"_a, "projection"_a, "vector"_a,
      "settings"_a, "edge_ids"_a, "out"_a, "normalizers"_a, "weights"_a, "grad"_a, "grad_weights"_a,
      "grad_query"_a, "grad_key"_a, "grad_value"_a, "grad_edge"_a, "grad_projection"_a,
      "grad_vector"_a);
}

/// The negative slope, dropout, and its seed.
using SharedSettings = std::tuple<double, double, std::uint64_t>;

PartialAttention shared_attention_of(const Tensor& query, const Tensor& key, const Tensor& x,
                                     const OptionalTensor& edge, const SharedSettings& settings,
                                     const OptionalTensor& edge_ids) {
  PartialAttention given;
  given.score = Score::gat;
  given.query = input(query);
  given.key = input(key);
  given.value = input(x);
  given.heads = given.key.width;
  if (edge) given.edge = {input(*edge)};
  std::tie(given.negative_slope, given.dropout, given.seed) = settings;
  given.edge_ids = span_of<std::int64_t>(edge_ids);
  return given;
}

void bind_shared_attention(nb::module_& module) {
  module.def("shared_attention",
             with_tensors(+[](const Graph& graph, bool reverse, const Tensor& query,
                              const Tensor& key, const Tensor& x, const OptionalTensor& edge,
                              SharedSettings settings, const OptionalTensor& edge_ids,
                              const Tensor& out, const Tensor& normalizers) {
               TorchExecutor executor;
               shared_attention(oriented(graph, reverse),
                                shared_attention_of(query, key, x, edge, settings, edge_ids),
                                output(out, 1), output(normalizers), executor);
             }),
             "plan"_a, "reverse"_a, "query"_a, "key"_a, "x"_a, "edge"_a, "settings"_a, "edge_ids"_a,
             "out"_a, "normalizers"_a);

  module.def(
      "shared_attention_backward",
      with_tensors(+[](const Graph& graph, bool reverse, const Tensor& query, const Tensor& key,
                       const Tensor& x, const OptionalTensor& edge, SharedSettings settings,
                       const OptionalTensor& edge_ids, const Tensor& normalizers,
                       const Tensor& grad, const Tensor& grad_query, const Tensor& grad_key,
                       const OptionalTensor& grad_x, const OptionalTensor& grad_edge) {
        TorchExecutor executor;
        shared_attention_backward(
            oriented(graph, reverse), shared_attention_of(query, key, x, edge, settings, edge_ids),
            input(normalizers), input(grad, 1),
            {output(grad_query), output(grad_key), output(grad_x), output(grad_edge)}, executor);
      }),
      "plan"_a, "reverse"_a, "query"_a, "key"_a, "x"_a, "edge"_a, "settings"_a, "edge_ids"_a,
      "normalizers"_a, "grad"_a, "grad_query"_a, "grad_key"_a, "grad_x"_a, "grad_edge"_a);
}

void bind_head_scores(nb::module_& module) {
  module.def("head_scores",
             with_tensors(+[](const Tensor& x, const Tensor& vectors, const Tensor& out) {
               TorchExecutor executor;
               head_scores(input(x), input(vectors), output(out, 1), executor);
             }),
             "x"_a, "vectors"_a, "out"_a);

  module.def("head_scores_backward",
             with_tensors(+[](const Tensor& x, const Tensor& vectors, const Tensor& grad,
                              const Tensor& grad_x, const Tensor& grad_vectors) {
               TorchExecutor executor;
               head_scores_backward(input(grad, 1), input(x), input(vectors), output(grad_x),
                                    output(grad_vectors), executor);
             }),
             "x"_a, "vectors"_a, "grad"_a, "grad_x"_a, "grad_vectors"_a);
}

void bind_rectified_sum(nb::module_& module) {
  module.def("rectified_sum",
             with_tensors(+[](const Graph& graph, bool reverse, const Tensor& x, const Tensor& edge,
                              const OptionalTensor& projection, const Tensor& out) {
               TorchExecutor executor;
               rectified_sum(oriented(graph, reverse), input(x), {input(edge), input(projection)},
                             output(out), executor);
             }),
             "plan"_a, "reverse"_a, "x"_a, "edge"_a, "projection"_a, "out"_a);

  module.def(
      "rectified_sum_backward",
      with_tensors(+[](const Graph& graph, bool reverse, const Tensor& x, const Tensor& edge,
                       const OptionalTensor& projection, const Tensor& grad, const Tensor& grad_x,
                       const OptionalTensor& grad_edge, const OptionalTensor& grad_projection) {
        TorchExecutor executor;
        rectified_sum_backward(oriented(graph, reverse), input(grad), input(x),
                               {input(edge), input(projection)}, output(grad_x),
                               {output(grad_edge), output(grad_projection)}, executor);
      }),
      "plan"_a, "reverse"_a, "x"_a, "edge"_a, "projection"_a, "grad"_a, "grad_x"_a, "grad_edge"_a,
      "grad_projection"_a);
}

void bind_summary(nb::module_& module) {
  module.def("summarize",
             with_tensors(+[](const Graph& graph, bool reverse, const Tensor& x, const Tensor& sum,
                              const Tensor& squares, const Tensor& min, const Tensor& max,
                              const Tensor& min_ties, const Tensor& max_ties) {
               TorchExecutor executor;
               summarize(oriented(graph, reverse), input(x),
                         {output(sum), output(squares), output(min), output(max), output(min_ties),
                          output(max_ties)},
                         executor);
             }),
             "plan"_a, "reverse"_a, "x"_a, "sum"_a, "squares"_a, "min"_a, "max"_a, "min_ties"_a,
             "max_ties"_a);

  module.def("summarize_backward",
             with_tensors(+[](const Graph& graph, bool reverse, const Tensor& x, const Tensor& sum,
                              const Tensor& min, const Tensor& max, const Tensor& min_ties,
                              const Tensor& max_ties, const OptionalTensor& grad_sum,
                              const OptionalTensor& grad_squares, const OptionalTensor& grad_min,
                              const OptionalTensor& grad_max, const Tensor& grad_x) {
               TorchExecutor executor;
               summarize_backward(
                   oriented(graph, reverse), input(x),
                   {input(sum), {}, input(min), input(max), input(min_ties), input(max_ties)},
                   {input(grad_sum), input(grad_squares), input(grad_min), input(grad_max)},
                   output(grad_x), executor);
             }),
             "plan"_a, "reverse"_a, "x"_a, "sum"_a, "min"_a, "max"_a, "min_ties"_a, "max_ties"_a,
             "grad_sum"_a, "grad_squares"_a, "grad_min"_a, "grad_max"_a, "grad_x"_a);
}

}  // namespace

void bind_fused(nb::module_& module) {
  bind_attention(module);
  bind_shared_attention(module);
  bind_head_scores(module);
  bind_rectified_sum(module);
  bind_summary(module);
}

}  // namespace edgewise::bindings
