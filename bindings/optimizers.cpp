#include <nanobind/stl/vector.h>

#include <deque>

#include "edgewise/adam.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

/// Reads the tensors at one place of each list, and keeps them readable while it lives.
class ParameterReader {
 public:
  const Tensor& read(const TensorList& list, std::size_t place) {
    require(place < list.size(), "adam: a list is shorter than that of the parameters");
    return tensors_.emplace_back(list[place]);
  }

  /// From dimension `first` on, it must have the shape of `values`.
  const Tensor& read_like(const Tensor& values, const TensorList& list, std::size_t place,
                          std::size_t first = 0) {
    const Tensor& tensor = read(list, place);
    bool is_alike = tensor.ndim() == values.ndim();
    for (std::size_t dim = first; is_alike && dim < values.ndim(); ++dim) {
      is_alike = tensor.shape(dim) == values.shape(dim);
    }
    require(is_alike, "adam: a parameter's tensors differ in shape");
    return tensor;
  }

 private:
  std::deque<Tensor> tensors_;
};

template <typename Array>
Array in_place(const Tensor& tensor) {
  require(!tensor.is_copy(), "adam: a tensor is not contiguous");
  if (tensor.ndim() == 0) return {tensor.data(), dtype_of(tensor), 1, 1};
  return array_of<Array>(tensor, 0);
}

void step_densely(const TensorList& parameters, const TensorList& grads, const TensorList& means,
                  const TensorList& mean_squares, const std::optional<TensorList>& peak_squares,
                  const TensorList& steps, double learning_rate, double beta1, double beta2,
                  double epsilon, bool maximize, double weight_decay, bool is_decoupled) {
  ParameterReader reader;
  std::vector<AdamParameter> all;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& values = reader.read(parameters, i);
    all.push_back({in_place<Output>(values), in_place<Input>(reader.read_like(values, grads, i)),
                   in_place<Output>(reader.read_like(values, means, i)),
                   in_place<Output>(reader.read_like(values, mean_squares, i)),
                   in_place<Output>(reader.read(steps, i))});
    if (peak_squares) {
      all.back().peak_square = in_place<Output>(reader.read_like(values, *peak_squares, i));
    }
  }
  TorchExecutor executor;
  adam_step(all, {learning_rate, beta1, beta2, epsilon, maximize}, {weight_decay, is_decoupled},
            executor);
}

void step_sparsely(const TensorList& parameters, const TensorList& rows, const TensorList& grads,
                   const TensorList& means, const TensorList& mean_squares,
                   const std::vector<std::int64_t>& steps, double learning_rate, double beta1,
                   double beta2, double epsilon, bool maximize) {
  ParameterReader reader;
  std::vector<SparseAdamParameter> all;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& values = reader.read(parameters, i);
    all.push_back({in_place<Output>(values), indices(reader.read(rows, i)),
                   input(reader.read_like(values, grads, i, 1)),
                   in_place<Output>(reader.read_like(values, means, i)),
                   in_place<Output>(reader.read_like(values, mean_squares, i)), steps.at(i)});
  }
  TorchExecutor executor;
  sparse_adam_step(all, {learning_rate, beta1, beta2, epsilon, maximize}, executor);
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  module.def("adam_step", step_densely, "parameters"_a, "grads"_a, "means"_a, "mean_squares"_a,
             "peak_squares"_a.none(), "steps"_a, "learning_rate"_a, "beta1"_a, "beta2"_a,
             "epsilon"_a, "maximize"_a, "weight_decay"_a, "is_decoupled"_a);
  module.def("sparse_adam_step", step_sparsely, "parameters"_a, "rows"_a, "grads"_a, "means"_a,
             "mean_squares"_a, "steps"_a, "learning_rate"_a, "beta1"_a, "beta2"_a, "epsilon"_a,
             "maximize"_a);
}

}  // namespace edgewise::bindings
