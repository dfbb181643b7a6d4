#include "edgewise/indexing.h"

#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {
namespace {

/// A strided tensor would be copied, so its memory comes as `span`, gaps included.
void check_span(const Tensor& span, std::int64_t rows, std::int64_t width, std::int64_t stride) {
  const bool is_empty = rows == 0 || width == 0;
  require(rows >= 0 && width >= 0 && stride >= 0 &&
              (is_empty || (rows - 1) * stride + width <= span.size()),
          "edgewise: the rows do not lie within their tensor");
}

}  // namespace

void bind_indexing(nb::module_& module) {
  module.def(
      "take_rows",
      with_tensors(+[](const Tensor& span, std::int64_t rows, std::int64_t width,
                       std::int64_t stride, const Tensor& index, const Tensor& out) {
        TorchExecutor executor;
        check_span(span, rows, width, stride);
        require(out.dtype() == span.dtype() && out.size() == index.size() * width && !out.is_copy(),
                "take_rows: out must be contiguous, with a row for each entry");
        const std::int64_t item = span.dtype().bits / 8;
        advise_huge_pages(out.data(), out.size() * item);
        take_rows({span.data(), rows, width * item, stride * item}, indices(index), out.data(),
                  executor);
      }),
      nb::sig("def take_rows(span: torch.Tensor, rows: int, width: int, stride: int, "
              "index: torch.Tensor, out: torch.Tensor, /) -> None"));

  module.def("add_rows",
             with_tensors(+[](const Tensor& span, std::int64_t stride, const Tensor& index,
                              const Tensor& out) {
               TorchExecutor executor;
               const Output sums = output(out);
               check_span(span, index.size(), sums.width, stride);
               add_rows({span.data(), dtype_of(span), index.size(), sums.width}, stride,
                        indices(index), sums, executor);
             }),
             nb::sig("def add_rows(span: torch.Tensor, stride: int, index: torch.Tensor, "
                     "out: torch.Tensor, /) -> None"));

  module.def("inner_products",
             with_tensors(+[](const Tensor& z, const Tensor& edge_index, const Tensor& out) {
               TorchExecutor executor;
               const auto [sources, targets] = edge_rows(edge_index);
               inner_products(input(z), sources, targets, output(out), executor);
             }),
             "z"_a, "edge_index"_a, "out"_a);

  module.def("inner_products_backward",
             with_tensors(+[](const Tensor& grad, const Tensor& z, const Tensor& edge_index,
                              const Tensor& grad_z) {
               TorchExecutor executor;
               const auto [sources, targets] = edge_rows(edge_index);
               inner_products_backward(input(grad), input(z), sources, targets, output(grad_z),
                                       executor);
             }),
             "grad"_a, "z"_a, "edge_index"_a, "grad_z"_a);
}

}  // namespace edgewise::bindings
