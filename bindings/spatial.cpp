#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

Search search_of(std::int64_t most, double radius, bool cosine, std::string_view method) {
  return {most, radius, cosine,
          parse<SearchMethod, 3>(method, {"automatic", "tree", "brute_force"})};
}

template <auto Find>
TensorList neighbors(const Tensor& x, const OptionalTensor& batch_x, const Tensor& y,
                     const OptionalTensor& batch_y, std::int64_t most, double radius, bool cosine,
                     std::string_view method) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    Find({input(x), indices(batch_x)}, {input(y), indices(batch_y)},
         search_of(most, radius, cosine, method), out[0], executor);
  });
}

TensorList graph(const Tensor& x, const OptionalTensor& batch, std::int64_t most, double radius,
                 bool cosine, std::string_view method, bool loops, bool outward,
                 const OptionalTensor& cells, const OptionalTensor& periodic) {
  return new_tensors<2>([&](const auto& out, Executor& executor) {
    const Points points = {input(x), indices(batch)};
    const Search search = search_of(most, radius, cosine, method);
    if (!cells) return neighbor_graph(points, search, {loops, outward}, out[0], executor);
    periodic_graph(points, {span_of<double>(cells), span_of<bool>(periodic)}, search,
                   {loops, outward}, out[0], out[1], executor);
  });
}

TensorList farthest(const Tensor& x, const OptionalTensor& batch, const Tensor& counts,
                    std::optional<std::uint64_t> seed) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    farthest_points({input(x), indices(batch)}, span_of<std::int64_t>(counts), seed, out[0],
                    executor);
  });
}

TensorList voxels(const Tensor& x, const OptionalTensor& batch, const Tensor& size,
                  const OptionalTensor& start, const OptionalTensor& end, int difference_bits,
                  int quotient_bits) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    voxel_ids({input(x), indices(batch)},
              {span_of<double>(size), span_of<double>(start), span_of<double>(end), difference_bits,
               quotient_bits},
              out[0].allocate(input(x).rows), executor);
  });
}

void basis(const Tensor& pseudo, const Tensor& sizes, const Tensor& is_open, int degree,
           const OptionalTensor& grad, const Tensor& out, const OptionalTensor& index) {
  TorchExecutor executor;
  const SplineGrid grid = {span_of<std::int64_t>(sizes), span_of<bool>(is_open), degree};
  if (grad) return spline_basis_backward(grid, input(pseudo), input(*grad), output(out), executor);
  spline_basis(grid, input(pseudo), output(out), index_output(index.value(), out.size()), executor);
}

/// Writes whichever of the weights, the basis and the messages is missing.
void weighting(const Tensor& index, const Tensor& x, const OptionalTensor& weight,
               const OptionalTensor& basis, const OptionalTensor& messages, const Tensor& out) {
  TorchExecutor executor;
  if (!weight) {
    spline_weighting_weight_gradient(input(x), input(basis.value()), indices(index),
                                     input(messages.value()), output(out, 1), executor);
  } else if (!basis) {
    spline_weighting_basis_gradient(input(x), input(*weight, 1), indices(index),
                                    input(messages.value()), output(out), executor);
  } else {
    spline_weighting(input(x), input(*weight, 1), input(*basis), indices(index), output(out),
                     executor);
  }
}

}  // namespace

void bind_spatial(nb::module_& module) {
  module.def("find_neighbors", with_tensors(neighbors<find_neighbors>), "x"_a, "batch_x"_a, "y"_a,
             "batch_y"_a, "most"_a, "radius"_a, "cosine"_a, "method"_a);
  module.def("find_other_neighbors", with_tensors(neighbors<find_other_neighbors>), "x"_a,
             "batch_x"_a, "y"_a, "batch_y"_a, "most"_a, "radius"_a, "cosine"_a, "method"_a);
  module.def("neighbor_graph", with_tensors(graph), "x"_a, "batch"_a, "most"_a, "radius"_a,
             "cosine"_a, "method"_a, "loops"_a, "outward"_a, "cells"_a, "periodic"_a,
             "The shifts are None without cells.");
  module.def("farthest_points", with_tensors(farthest), "x"_a, "batch"_a, "counts"_a, "seed"_a);
  module.def("voxel_ids", with_tensors(voxels), "x"_a, "batch"_a, "size"_a, "start"_a, "end"_a,
             "difference_bits"_a, "quotient_bits"_a);
  module.def("spline_basis", with_tensors(basis), "pseudo"_a, "sizes"_a, "is_open"_a, "degree"_a,
             "grad"_a, "out"_a, "index"_a);
  module.def("spline_weighting", with_tensors(weighting), "index"_a, "x"_a, "weight"_a, "basis"_a,
             "messages"_a, "out"_a);
}

}  // namespace edgewise::bindings
