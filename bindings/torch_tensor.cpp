#include "torch_tensor.h"

#include "edgewise/array.h"
#include "runtime/message.h"

namespace edgewise::bindings {
namespace {

/// The layout of version 1 of DLPack's exchange table, up to the entry that is used here.
struct ExchangeTable {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* other_entries[4];
  int (*describe)(void* tensor, nb::dlpack::dltensor* view);
};

const ExchangeTable* exchange_table = nullptr;
nb::handle make_capsule;

}  // namespace

bool connect_tensors(const nb::typed<nb::callable, nb::capsule(Tensor)>& to_dlpack,
                     std::optional<nb::typed<nb::handle, nb::capsule>> table) {
  constexpr const char* kName = "dlpack_exchange_api";
  make_capsule = to_dlpack.inc_ref();
  exchange_table = nullptr;
  if (table && PyCapsule_IsValid(table->ptr(), kName) != 0) {
    const auto* found = static_cast<ExchangeTable*>(PyCapsule_GetPointer(table->ptr(), kName));
    if (found->major_version == 1 && found->describe != nullptr) exchange_table = found;
  }
  return exchange_table != nullptr;
}

Tensor::Tensor(nb::handle tensor) {
  if (!describe(tensor)) {
    copy_ = tensor.attr("contiguous")();
    describe(copy_);
  }
  require<TypeError>(
      view_.device.device_type == nb::device::cpu::value && (view_.data != nullptr || size_ == 0),
      "edgewise: the kernels take tensors whose values are in CPU memory");
}

nb::object describe_tensor(nb::handle tensor, nb::dlpack::dltensor& view) {
  if (exchange_table != nullptr) {
    if (exchange_table->describe(tensor.ptr(), &view) != 0) throw nb::python_error();
    return {};
  }
  nb::object capsule = make_capsule(tensor);
  // A managed tensor begins with its view.
  const void* managed = PyCapsule_GetPointer(capsule.ptr(), "dltensor");
  if (managed == nullptr) throw nb::python_error();
  view = *static_cast<const nb::dlpack::dltensor*>(managed);
  return capsule;
}

bool Tensor::describe(nb::handle tensor) {
  capsule_ = describe_tensor(tensor, view_);
  bool is_contiguous = true;
  size_ = 1;
  for (std::size_t dim = ndim(); dim-- > 0;) {
    if (view_.strides != nullptr && shape(dim) > 1 && view_.strides[dim] != size_) {
      is_contiguous = false;
    }
    size_ *= shape(dim);
  }
  return is_contiguous || size_ == 0;
}

}  // namespace edgewise::bindings
