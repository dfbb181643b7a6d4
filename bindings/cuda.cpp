// The module `_cuda`. Tensors arrive as addresses, since DLPack would synchronise streams.
#include <nanobind/nanobind.h>

#include <tuple>
#include <utility>

#include "kernels/cuda/ops.h"

namespace nb = nanobind;

namespace edgewise::cuda {
namespace {

// Python gives each struct as a tuple of its members, and each enumerator as its number. A pointer
// is None, an address, or a tensor, which `locate` turns into its address.
template <typename T>
T from(nb::handle value, nb::handle locate);

template <typename... Members>
struct Fields {
  template <typename T, std::size_t... Positions>
  static T read(nb::handle tuple, nb::handle locate, std::index_sequence<Positions...>) {
    return {from<Members>(tuple[Positions], locate)...};
  }

  template <typename T>
  static T read(nb::handle tuple, nb::handle locate) {
    if (nb::len(tuple) != sizeof...(Members)) throw nb::type_error("a struct has other members");
    return read<T>(tuple, locate, std::index_sequence_for<Members...>());
  }
};

using Count = std::int64_t;
using Numbers = std::int32_t*;
using Floats = float*;
using Bytes = void*;
constexpr Fields<Bytes, bool, Count, Count> fields_of(Ids*) { return {}; }
constexpr Fields<Count*, Count, Count, Numbers, Numbers, Numbers> fields_of(Segments*) {
  return {};
}
constexpr Fields<Ids, Count*> fields_of(Ends*) { return {}; }
constexpr Fields<Bytes, DType, Count, Floats, Count, Floats, Floats, bool> fields_of(Messages*) {
  return {};
}
constexpr Fields<Reduce, Bytes, Count*, Floats, Bytes, Bytes> fields_of(Result*) { return {}; }
constexpr Fields<Bytes, Ends, Floats> fields_of(Operand*) { return {}; }
constexpr Fields<Count, Count, Count, DType> fields_of(EdgeRows*) { return {}; }
constexpr Fields<bool, int> fields_of(TileShape*) { return {}; }
constexpr Fields<Ids, Ids, Segments, Segments> fields_of(PlannedGraph*) { return {}; }
constexpr Fields<Ends, Ids, Count, Count> fields_of(EdgeList*) { return {}; }
constexpr Fields<Numbers, Numbers> fields_of(EdgeCopy*) { return {}; }
constexpr Fields<Count*, Count, Count, Numbers, Numbers, Numbers, Numbers> fields_of(Plan*) {
  return {};
}
constexpr Fields<Segments, Score, Count, Count, Count, Floats, Floats, Floats, Floats, Floats,
                 float, double, Count*, bool>
fields_of(Attention*) {
  return {};
}
constexpr Fields<Floats, Floats, Floats> fields_of(Attended*) { return {}; }
constexpr Fields<Floats, Floats, Floats, Floats, Floats> fields_of(AttentionGradients*) {
  return {};
}

template <typename T>
T from(nb::handle value, nb::handle locate) {
  if constexpr (std::is_pointer_v<T>) {
    if (value.is_none()) return nullptr;
    const nb::object address = nb::isinstance<nb::int_>(value) ? nb::borrow(value) : locate(value);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<T>(nb::cast<std::uintptr_t>(address));
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<T>(nb::cast<int>(value));
  } else if constexpr (std::is_arithmetic_v<T>) {
    return nb::cast<T>(value);
  } else {
    return fields_of(static_cast<T*>(nullptr)).template read<T>(value, locate);
  }
}

/// The function then takes (device, stream, locate, allocate) in place of its context.
template <typename... Parameters>
void bind(nb::module_& module, const char* name, void (*op)(const Context&, Parameters...)) {
  module.def(name, [op](int device, nb::handle stream, nb::handle locate, nb::handle allocate,
                        const nb::tuple& given) {
    const Context context = {from<void*>(stream, locate), [&](std::int64_t bytes) {
                               return from<void*>(allocate(bytes), locate);
                             }};
    using Arguments = std::tuple<std::decay_t<Parameters>...>;
    const auto arguments =
        Fields<std::decay_t<Parameters>...>::template read<Arguments>(given, locate);
    const int previous = exchange_device(device);
    try {
      std::apply([&](const auto&... each) { op(context, each...); }, arguments);
    } catch (...) {
      exchange_device(previous);
      throw;
    }
    exchange_device(previous);
  });
}

}  // namespace
}  // namespace edgewise::cuda

NB_MODULE(_cuda, module) {
  using namespace edgewise::cuda;
  bind(module, "plan", plan);
  bind(module, "degree_scales", degree_scales);
  bind(module, "reduce", reduce);
  bind(module, "sddmm", sddmm);
  bind(module, "softmax", softmax);
  bind(module, "softmax_backward", softmax_backward);
  bind(module, "extreme_backward", extreme_backward);
  bind(module, "spmm_extreme_backward", spmm_extreme_backward);
  bind(module, "rectified_sum", rectified_sum);
  bind(module, "rectified_sum_backward", rectified_sum_backward);
  bind(module, "attention", attention);
  bind(module, "attention_backward", attention_backward);
  bind(module, "head_scores", head_scores);
  bind(module, "head_scores_backward", head_scores_backward);
}
