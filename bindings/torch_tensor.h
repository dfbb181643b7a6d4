// Reading a torch tensor through DLPack, with no link to torch.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <optional>

namespace edgewise::bindings {
class Tensor;
}

/// Only its name in signatures. `with_tensors` does the reading.
template <>
struct nanobind::detail::type_caster<edgewise::bindings::Tensor> {
  // NOLINTNEXTLINE(readability-identifier-naming)
  static constexpr auto Name = const_name("torch.Tensor");
};

namespace edgewise::bindings {

namespace nb = nanobind;
using namespace nb::literals;

/// A tensor that is not yet read. Its type shows in the stub, and costs no check.
using TensorHandle = nb::typed<nb::handle, Tensor>;

/// `table` is torch's DLPack exchange table, which describes a tensor without allocating anything.
/// If it is None or of an unknown version, `to_dlpack` makes a capsule instead. Returns which.
bool connect_tensors(const nb::typed<nb::callable, nb::capsule(Tensor)>& to_dlpack,
                     std::optional<nb::typed<nb::handle, nb::capsule>> table);

/// Fills in `view`, whatever the strides. It is valid while the tensor and the returned object are.
nb::object describe_tensor(nb::handle tensor, nb::dlpack::dltensor& view);

/// A contiguous view of a CPU tensor, or of a copy if it is strided. Make and destroy it under the
/// GIL, and keep the tensor alive meanwhile.
class Tensor {
 public:
  explicit Tensor(nb::handle tensor);

  void* data() const { return static_cast<char*>(view_.data) + view_.byte_offset; }
  nb::dlpack::dtype dtype() const { return view_.dtype; }
  std::size_t ndim() const { return view_.ndim; }
  std::int64_t shape(std::size_t dim) const { return view_.shape[dim]; }
  std::int64_t size() const { return size_; }
  bool is_copy() const { return copy_.is_valid(); }

 private:
  /// Returns whether the tensor is contiguous.
  bool describe(nb::handle tensor);

  nb::dlpack::dltensor view_;
  std::int64_t size_ = 0;
  nb::object copy_;
  nb::object capsule_;
};

/// How a bound function's parameter arrives from Python.
template <typename Parameter>
struct Incoming {
  using Type = Parameter;
  // A reference here is to the Python object, which outlives the call.
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
  static Parameter convert(Type value) { return value; }
};

template <>
struct Incoming<const Tensor&> {
  using Type = TensorHandle;
  static Tensor convert(Type tensor) { return Tensor(tensor); }
};

template <>
struct Incoming<const std::optional<Tensor>&> {
  using Type = std::optional<TensorHandle>;
  static std::optional<Tensor> convert(Type tensor) { return std::optional<Tensor>(tensor); }
};

/// Wraps `function` so that it takes torch tensors. Unlike a type caster, this can throw.
template <typename Result, typename... Parameters>
auto with_tensors(Result (*function)(Parameters...)) {
  return [function](typename Incoming<Parameters>::Type... arguments) {
    return function(Incoming<Parameters>::convert(arguments)...);
  };
}

}  // namespace edgewise::bindings
