#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

void bind_plan(nb::module_& module) {
  nb::class_<Graph>(module, "Plan", nb::is_weak_referenceable(), nb::dynamic_attr())
      .def("__init__",
           with_tensors(+[](Graph* self, const Tensor& edge_index, std::int64_t sources,
                            std::int64_t targets) {
             TorchExecutor executor;
             const auto rows = edge_rows(edge_index);
             new (self) Graph(rows[0], rows[1], {sources, targets}, executor);
           }),
           "edge_index"_a, "num_sources"_a, "num_targets"_a)
      .def_prop_ro("bytes", &Graph::bytes)
      .def_prop_ro("num_sources", &Graph::num_sources)
      .def_prop_ro("num_targets", &Graph::num_targets)
      .def_prop_ro("num_edges", &Graph::num_edges)
      .def(
          "edges",
          [](nb::pointer_and_handle<Graph> self) {
            // The sources are followed by the targets.
            const Indices sources = self.p->sources();
            return nb::ndarray<>(
                const_cast<void*>(sources.data()), {2, static_cast<std::size_t>(sources.size())},
                self.h, {},
                sources.is_wide() ? nb::dtype<std::int64_t>() : nb::dtype<std::int32_t>(),
                nb::device::cpu::value);
          },
          nb::sig("def edges(self) -> typing_extensions.CapsuleType"))
      .def("has_edges", with_tensors(+[](const Graph& self, const Tensor& edge_index) {
             TorchExecutor executor;
             const auto rows = edge_rows(edge_index);
             return self.has_edges(rows[0], rows[1], executor);
           }),
           nb::sig("def has_edges(self, edge_index: torch.Tensor, /) -> bool"))
      .def("has_rows",
           with_tensors(+[](const Graph& self, const Tensor& ptr, const Tensor& sources) {
             TorchExecutor executor;
             return self.has_rows(indices(ptr), indices(sources), executor);
           }),
           "ptr"_a, "sources"_a)
      .def("count_incoming", with_tensors(+[](const Graph& self, bool reverse, const Tensor& out) {
             TorchExecutor executor;
             const Graph graph = oriented(self, reverse);
             std::int64_t* counts = index_output(out, 2 * graph.num_targets());
             graph.count_incoming(counts, counts + graph.num_targets(), executor);
           }),
           "reverse"_a, "out"_a);
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_plan(module);

  module.def(
      "spmm",
      with_tensors(+[](const Graph& graph, bool reverse, const Tensor& x,
                       const OptionalTensor& weight, std::string_view reduce,
                       const OptionalTensor& source_scale, const OptionalTensor& target_scale,
                       const OptionalTensor& self_scale, const OptionalTensor& addend,
                       const OptionalTensor& bias, const Tensor& out) {
        TorchExecutor executor;
        std::optional<Input> bias_row = input(bias);
        if (bias_row) bias_row = Input(bias_row->data, bias_row->dtype, 1, bias_row->size());
        spmm(oriented(graph, reverse), input(x), parse_reduce(reduce), output(out),
             {input(weight),
              {input(source_scale), input(target_scale)},
              input(self_scale),
              input(addend),
              bias_row},
             executor);
      }),
      "plan"_a, "reverse"_a, "x"_a, "weight"_a, "reduce"_a, "source_scale"_a, "target_scale"_a,
      "self_scale"_a, "addend"_a, "bias"_a, "out"_a);

  module.def("spmm_extreme_backward",
             with_tensors(+[](const Graph& graph, bool reverse, const Tensor& grad, const Tensor& x,
                              const OptionalTensor& weight, const Tensor& result,
                              const OptionalTensor& grad_x, const OptionalTensor& grad_weight) {
               TorchExecutor executor;
               spmm_extreme_backward(oriented(graph, reverse), input(grad), input(x), input(weight),
                                     input(result), output(grad_x), output(grad_weight), executor);
             }),
             "plan"_a, "reverse"_a, "grad"_a, "x"_a, "weight"_a, "result"_a, "grad_x"_a,
             "grad_weight"_a);

  module.def(
      "spmm_arg",
      with_tensors(+[](const PatternArgument& edges, const Tensor& x, const OptionalTensor& weight,
                       std::string_view reduce, const Tensor& out, const Tensor& arg) {
        TorchExecutor executor;
        spmm_arg(*edges, input(x), input(weight), parse_reduce(reduce), output(out),
                 index_output(arg, out.size()), executor);
      }),
      "edges"_a, "x"_a, "weight"_a, "reduce"_a, "out"_a, "arg"_a);

  module.def("sddmm",
             with_tensors(+[](const Graph& graph, bool reverse, const Tensor& a, const Tensor& b,
                              std::string_view op, const OptionalTensor& source_scale,
                              const OptionalTensor& target_scale, const Tensor& out) {
               TorchExecutor executor;
               sddmm(oriented(graph, reverse), input(a), input(b),
                     parse<EdgeOp, 5>(op, {"dot", "add", "sub", "mul", "div"}), output(out),
                     {input(source_scale), input(target_scale)}, executor);
             }),
             "plan"_a, "reverse"_a, "a"_a, "b"_a, "op"_a, "source_scale"_a, "target_scale"_a,
             "out"_a);
}

}  // namespace edgewise::bindings
