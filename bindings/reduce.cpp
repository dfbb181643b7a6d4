#include <nanobind/stl/pair.h>

#include "graph/index_scan.h"
#include "tensor.h"
#include "torch_executor.h"

namespace edgewise::bindings {

void bind_reduce(nb::module_& module) {
  module.def(
      "reduce",
      [](const Tensor& src, const Tensor& groups, bool by_ptr, std::size_t dim,
         std::string_view reduce, const Tensor& out, const OptionalTensor& arg) {
        TorchExecutor executor;
        const Output result = output(out, dim);
        const ReduceOptions options = {arg ? index_output(*arg, result.size()) : nullptr};
        (by_ptr ? segment : scatter)(input(src, dim), indices(groups), parse_reduce(reduce), result,
                                     options, executor);
      },
      tensor("src"), tensor("groups"), nb::arg("by_ptr"), nb::arg("dim"), nb::arg("reduce"),
      tensor("out"), optional_tensor("arg"));

  module.def(
      "gather",
      [](const Tensor& src, const Tensor& groups, bool by_ptr, std::size_t dim, const Tensor& out) {
        TorchExecutor executor;
        gather(input(src, dim), {indices(groups), by_ptr}, output(out, dim), executor);
      },
      tensor("src"), tensor("groups"), nb::arg("by_ptr"), nb::arg("dim"), tensor("out"));

  module.def(
      "reduce_backward",
      [](const Tensor& grad, const Tensor& src, const Tensor& result, const Tensor& groups,
         bool by_ptr, std::size_t dim, std::string_view reduce, const Tensor& out) {
        TorchExecutor executor;
        reduce_backward(input(grad, dim), input(src, dim), input(result, dim),
                        {indices(groups), by_ptr}, parse_reduce(reduce), output(out, dim),
                        executor);
      },
      tensor("grad"), tensor("src"), tensor("result"), tensor("groups"), nb::arg("by_ptr"),
      nb::arg("dim"), nb::arg("reduce"), tensor("out"));

  module.def(
      "flatten_index",
      [](const Tensor& index, std::int64_t size, const Tensor& out) {
        TorchExecutor executor;
        const Indices values = indices(index);
        flatten_index(values, output(out).width, size, index_output(out, values.size()), executor);
      },
      tensor("index"), nb::arg("size"), tensor("out"));

  module.def(
      "index_range",
      [](const Tensor& index) {
        TorchExecutor executor;
        const IndexRange range = find_range(indices(index), executor);
        return std::pair(range.min, range.max);
      },
      tensor("index"));

  module.def(
      "index_sort",
      [](const Tensor& index, const Tensor& sorted, const Tensor& order) {
        TorchExecutor executor;
        const Indices values = indices(index);
        index_sort(values, index_output(sorted, values.size()), index_output(order, values.size()),
                   executor);
      },
      tensor("index"), tensor("sorted"), tensor("order"));

  module.def(
      "coalesce",
      [](const Tensor& edge_index, bool by_row, std::int64_t bound, const Tensor& out,
         const Tensor& places) {
        TorchExecutor executor;
        const auto rows = edge_rows(edge_index);
        const std::int64_t count = rows[0].size();
        return coalesce(rows[0], rows[1], bound, by_row ? SortBy::source : SortBy::target,
                        index_output(out, 2 * count), index_output(places, count), executor);
      },
      tensor("edge_index"), nb::arg("by_row"), nb::arg("bound"), tensor("out"), tensor("places"));
}

}  // namespace edgewise::bindings
