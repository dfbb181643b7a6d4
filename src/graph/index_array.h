// An owned list of indices.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>

#include "edgewise/array.h"
#include "kernels/cpu/kernels.h"
#include "runtime/memory.h"

namespace edgewise {

constexpr bool needs_wide_index(std::int64_t count) {
  return count > std::numeric_limits<std::int32_t>::max();
}

/// Uninitialised, and followed by zeros so that a kernel may look ahead without a bounds check.
class IndexArray {
 public:
  IndexArray() = default;
  IndexArray(std::int64_t size, bool wide)
      : storage_(size + cpu::kMaxLookahead, wide ? 8 : 4), size_(size), wide_(wide) {
    const std::int64_t item = wide ? 8 : 4;
    std::memset(storage_.data() + size * item, 0, cpu::kMaxLookahead * item);
  }

  /// Calls `function` with a writable pointer of the indices' own type.
  template <typename Function>
  decltype(auto) visit(const Function& function) const {
    if (wide_) return function(reinterpret_cast<std::int64_t*>(storage_.data()));
    return function(reinterpret_cast<std::int32_t*>(storage_.data()));
  }

  Indices view() const {
    return visit([&](const auto* values) { return Indices(values, size_); });
  }

 private:
  Storage storage_;
  std::int64_t size_ = 0;
  bool wide_ = false;
};

}  // namespace edgewise
