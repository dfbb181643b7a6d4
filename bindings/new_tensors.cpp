#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

nb::handle allocator;

}  // namespace

void connect_allocator(
    const nb::typed<nb::callable, Tensor(std::int64_t, std::int64_t)>& allocate) {
  allocator = allocate.inc_ref();
}

Result result_in(nb::object& tensor) {
  return Result([&tensor](std::int64_t count, std::int64_t item_bytes) {
    constexpr std::int64_t kCheckedFrom = 1 << 27;
    if (count > kCheckedFrom) {
      require_memory("edgewise", static_cast<double>(count) * static_cast<double>(item_bytes));
    }
    const nb::gil_scoped_acquire gil;
    tensor = allocator(count, item_bytes);
    void* data = Tensor(tensor).data();
    advise_huge_pages(data, count * item_bytes);
    return data;
  });
}

}  // namespace edgewise::bindings
