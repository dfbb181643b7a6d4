#include <nanobind/stl/pair.h>

#include "graph/index_scan.h"
#include "ops/flatten_index.h"
#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {

void bind_reduce(nb::module_& module) {
  module.def(
      "reduce",
      with_tensors(+[](const Tensor& src, const Tensor& groups, bool by_ptr, std::size_t dim,
                       std::string_view reduce, const Tensor& out, const OptionalTensor& arg) {
        TorchExecutor executor;
        const Output result = output(out, dim);
        const ReduceOptions options = {arg ? index_output(*arg, result.size()) : nullptr};
        (by_ptr ? segment : scatter)(input(src, dim), indices(groups), parse_reduce(reduce), result,
                                     options, executor);
      }),
      "src"_a, "groups"_a, "by_ptr"_a, "dim"_a, "reduce"_a, "out"_a, "arg"_a);

  // Named arguments would cost the smallest calls their quickest dispatch, so those get `nb::sig`.
  module.def("gather",
             with_tensors(+[](const Tensor& src, const Tensor& groups, bool by_ptr, std::size_t dim,
                              const Tensor& out) {
               TorchExecutor executor;
               gather(input(src, dim), {indices(groups), by_ptr}, output(out, dim), executor);
             }),
             nb::sig("def gather(src: torch.Tensor, groups: torch.Tensor, by_ptr: bool, dim: int, "
                     "out: torch.Tensor, /) -> None"));

  module.def("reduce_backward",
             with_tensors(+[](const Tensor& grad, const Tensor& src, const Tensor& result,
                              const Tensor& groups, bool by_ptr, std::size_t dim,
                              std::string_view reduce, const Tensor& out) {
               TorchExecutor executor;
               reduce_backward(input(grad, dim), input(src, dim), input(result, dim),
                               {indices(groups), by_ptr}, parse_reduce(reduce), output(out, dim),
                               executor);
             }),
             "grad"_a, "src"_a, "result"_a, "groups"_a, "by_ptr"_a, "dim"_a, "reduce"_a, "out"_a);

  module.def("softmax",
             with_tensors(+[](const Tensor& src, const Tensor& groups, bool by_ptr, std::size_t dim,
                              std::int64_t size, const Tensor& out) {
               TorchExecutor executor;
               softmax(input(src, dim), {indices(groups), by_ptr}, size, output(out, dim),
                       executor);
             }),
             "src"_a, "groups"_a, "by_ptr"_a, "dim"_a, "size"_a, "out"_a);

  module.def("softmax_backward",
             with_tensors(+[](const Tensor& grad, const Tensor& result, const Tensor& groups,
                              bool by_ptr, std::size_t dim, std::int64_t size, const Tensor& out) {
               TorchExecutor executor;
               softmax_backward(input(grad, dim), input(result, dim), {indices(groups), by_ptr},
                                size, output(out, dim), executor);
             }),
             "grad"_a, "result"_a, "groups"_a, "by_ptr"_a, "dim"_a, "size"_a, "out"_a);

  module.def(
      "flatten_index", with_tensors(+[](const Tensor& index, std::int64_t size, const Tensor& out) {
        TorchExecutor executor;
        const Indices values = indices(index);
        flatten_index(values, output(out).width, size, index_output(out, values.size()), executor);
      }),
      "index"_a, "size"_a, "out"_a);

  module.def("index_range", with_tensors(+[](const Tensor& index) {
               TorchExecutor executor;
               const IndexRange range = find_range(indices(index), executor);
               return std::pair(range.min, range.max);
             }),
             nb::sig("def index_range(index: torch.Tensor, /) -> tuple[int, int]"));

  module.def("index_sort",
             with_tensors(+[](const Tensor& index, const Tensor& sorted, const Tensor& order) {
               TorchExecutor executor;
               const Indices values = indices(index);
               index_sort(values, index_output(sorted, values.size()),
                          index_output(order, values.size()), executor);
             }),
             "index"_a, "sorted"_a, "order"_a);

  module.def("coalesce",
             with_tensors(+[](const Tensor& edge_index, bool by_row, std::int64_t bound,
                              const Tensor& out, const Tensor& places) {
               TorchExecutor executor;
               const auto rows = edge_rows(edge_index);
               const std::int64_t count = rows[0].size();
               return coalesce(rows[0], rows[1], bound, by_row ? SortBy::source : SortBy::target,
                               index_output(out, 2 * count), index_output(places, count), executor);
             }),
             "edge_index"_a, "by_row"_a, "bound"_a, "out"_a, "places"_a);
}

}  // namespace edgewise::bindings
