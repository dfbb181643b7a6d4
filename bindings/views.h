// torch's tensors as the core's views.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <optional>
#include <string_view>

#include "edgewise/edgewise.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "torch_tensor.h"

namespace edgewise::bindings {

using OptionalTensor = std::optional<Tensor>;
/// Likewise, but not yet read.
using MaybeTensor = std::optional<TensorHandle>;

inline DType dtype_of(const Tensor& tensor) {
  const auto code = static_cast<nb::dlpack::dtype_code>(tensor.dtype().code);
  const int bits = tensor.dtype().bits;
  if (code == nb::dlpack::dtype_code::Float && bits == 32) return DType::float32;
  if (code == nb::dlpack::dtype_code::Float && bits == 64) return DType::float64;
  if (code == nb::dlpack::dtype_code::Float && bits == 16) return DType::float16;
  if (code == nb::dlpack::dtype_code::Bfloat && bits == 16) return DType::bfloat16;
  require<TypeError>(tensor.dtype() == nb::dtype<std::int64_t>(),
                     "edgewise: the kernels take floats and int64, not this dtype");
  return DType::int64;
}

/// The tensor as matrices whose rows run along `dim`.
template <typename Array>
Array array_of(const Tensor& tensor, std::size_t dim) {
  require(dim < tensor.ndim(), "edgewise: a tensor of ", tensor.ndim(), " dimensions has no dim ",
          dim);
  Array array(tensor.data(), dtype_of(tensor), tensor.shape(dim), 1, 1);
  for (std::size_t i = 0; i < dim; ++i) array.batch *= tensor.shape(i);
  for (std::size_t i = dim + 1; i < tensor.ndim(); ++i) array.width *= tensor.shape(i);
  return array;
}

inline Input input(const Tensor& tensor, std::size_t dim = 0) {
  return array_of<Input>(tensor, dim);
}

/// Outputs come fresh from torch's allocator, so their pages can still be made huge.
inline Output output(const Tensor& tensor, std::size_t dim = 0) {
  require(!tensor.is_copy(), "edgewise: an output must be contiguous");
  advise_huge_pages(tensor.data(), tensor.size() * tensor.dtype().bits / 8);
  return array_of<Output>(tensor, dim);
}

inline std::optional<Input> input(const OptionalTensor& tensor) {
  return tensor ? std::optional(input(*tensor)) : std::nullopt;
}

inline std::optional<Output> output(const OptionalTensor& tensor) {
  return tensor ? std::optional(output(*tensor)) : std::nullopt;
}

inline Indices indices(const Tensor& tensor) {
  const std::int64_t size = tensor.size();
  if (tensor.dtype() == nb::dtype<std::int32_t>()) {
    return {static_cast<const std::int32_t*>(tensor.data()), size};
  }
  require<TypeError>(tensor.dtype() == nb::dtype<std::int64_t>(),
                     "edgewise: an index must be int32 or int64");
  return {static_cast<const std::int64_t*>(tensor.data()), size};
}

inline std::optional<Indices> indices(const OptionalTensor& tensor) {
  return tensor ? std::optional(indices(*tensor)) : std::nullopt;
}

template <typename T>
std::span<const T> span_of(const Tensor& tensor) {
  require<TypeError>(tensor.dtype() == nb::dtype<T>(), "edgewise: a list has the wrong dtype");
  return {static_cast<const T*>(tensor.data()), static_cast<std::size_t>(tensor.size())};
}

template <typename T>
std::span<const T> span_of(const OptionalTensor& tensor) {
  return tensor ? span_of<T>(*tensor) : std::span<const T>();
}

/// The two rows of a [2, edges] tensor.
inline std::array<Indices, 2> edge_rows(const Tensor& edge_index) {
  require(edge_index.ndim() == 2 && edge_index.shape(0) == 2,
          "edgewise: edge_index must have the shape [2, edges]");
  const Indices all = indices(edge_index);
  return {all.slice(0, all.size() / 2), all.slice(all.size() / 2, all.size())};
}

inline std::int64_t* index_output(const Tensor& tensor, std::int64_t size) {
  require(dtype_of(tensor) == DType::int64 && tensor.size() == size,
          "edgewise: expected an int64 output of ", size, " elements");
  return static_cast<std::int64_t*>(output(tensor).data);
}

/// The enumerator at the position of `name` in `names`.
template <typename Enum, std::size_t Count>
Enum parse(std::string_view name, const std::array<std::string_view, Count>& names) {
  for (std::size_t i = 0; i < Count; ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  throw std::invalid_argument(message("edgewise: unknown operation '", name, "'"));
}

inline Reduce parse_reduce(std::string_view name) {
  return parse<Reduce, 5>(name, {"sum", "mean", "min", "max", "mul"});
}

inline Graph oriented(const Graph& graph, bool reverse) {
  return reverse ? graph.reversed() : graph;
}

void bind_fused(nb::module_& module);
void bind_reduce(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_sampling(nb::module_& module);
void bind_pipeline(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_spatial(nb::module_& module);
void bind_store(nb::module_& module);
void bind_traversal(nb::module_& module);
void bind_batches(nb::module_& module);
void bind_embeddings(nb::module_& module);
void bind_features(nb::module_& module);
void bind_indexing(nb::module_& module);
void bind_interception(nb::module_& module);
void bind_negatives(nb::module_& module);
void bind_optimizers(nb::module_& module);
void bind_stacks(nb::module_& module);
void bind_structure(nb::module_& module);
void bind_watch(nb::module_& module);
void bind_zeros(nb::module_& module);
void bind_deferral(nb::module_& module);
void bind_combination(nb::module_& module);
void bind_blocks(nb::module_& module);
void bind_messages(nb::module_& module);
void bind_ranking(nb::module_& module);

}  // namespace edgewise::bindings
