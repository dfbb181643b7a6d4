#include "edgewise/dropout.h"
#include "edgewise/nonzeros.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

WeightRows weight_rows(bool by_input) {
  return by_input ? WeightRows::inputs : WeightRows::outputs;
}

}  // namespace

void bind_features(nb::module_& module) {
  module.def("dropout",
             with_tensors(+[](const Tensor& x, std::int64_t seed, double chance, double scale,
                              const Tensor& out) {
               TorchExecutor executor;
               dropout(input(x), {static_cast<std::uint64_t>(seed), chance, scale}, output(out),
                       executor);
             }),
             "x"_a, "seed"_a, "chance"_a, "scale"_a, "out"_a);

  module.def("looks_mostly_zero",
             with_tensors(+[](const Tensor& x) { return looks_mostly_zero(input(x)); }),
             nb::sig("def looks_mostly_zero(x: torch.Tensor, /) -> bool"));

  module.def("find_nonzeros", with_tensors(+[](const Tensor& x) {
               return new_tensors<3>([&](const auto& results, Executor& executor) {
                 find_nonzeros(input(x), {results[0], results[1]}, results[2], executor);
               });
             }),
             "x"_a);

  module.def(
      "has_nonzeros",
      with_tensors(+[](const Tensor& x, const PatternArgument& pattern, const Tensor& values) {
        TorchExecutor executor;
        return has_nonzeros(input(x), {*pattern, input(values)}, executor);
      }),
      "x"_a, "pattern"_a, "values"_a);

  module.def(
      "nonzero_product",
      with_tensors(+[](const PatternArgument& pattern, const Tensor& values, const Tensor& weight,
                       bool by_input, const OptionalTensor& bias, const Tensor& out) {
        TorchExecutor executor;
        return nonzero_product({*pattern, input(values)}, input(weight), weight_rows(by_input),
                               input(bias), output(out), executor);
      }),
      "pattern"_a, "values"_a, "weight"_a, "by_input"_a, "bias"_a, "out"_a);

  module.def("nonzero_product_gradient",
             with_tensors(+[](const PatternArgument& pattern, const Tensor& values,
                              const Tensor& grad, bool by_input, const Tensor& out) {
               TorchExecutor executor;
               return nonzero_product_gradient({*pattern, input(values)}, input(grad),
                                               weight_rows(by_input), output(out), executor);
             }),
             "transposed"_a, "values"_a, "grad"_a, "by_input"_a, "out"_a);
}

}  // namespace edgewise::bindings
