// Row copies. A short row of a known length is a few moves; memcpy's call would cost more.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/memory.h"

namespace edgewise {

constexpr std::int64_t rows_ahead(std::int64_t bytes) {
  return 2 + 32 * kCacheLine / (kCacheLine + bytes);
}

inline void prefetch_row(const void* row, std::int64_t bytes) {
  for (std::int64_t byte = 0; byte < bytes; byte += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(row) + byte);
  }
}

/// Copies `bytes` from source_at(i) to out + i * out_stride, for each i in [0, count).
template <typename SourceAt>
void copy_rows(std::int64_t count, std::int64_t bytes, SourceAt source_at, void* out,
               std::int64_t out_stride) {
  const auto copy = [=](auto length) {
    const std::int64_t ahead = rows_ahead(length);
    for (std::int64_t i = 0; i < count; ++i) {
      if (length >= kCacheLine && i + ahead < count) prefetch_row(source_at(i + ahead), length);
      std::memcpy(static_cast<char*>(out) + i * out_stride, source_at(i), length);
    }
  };
  const auto copy_if_one_of = [&]<std::int64_t... Lengths>() {
    return ((bytes == Lengths && (copy(std::integral_constant<std::int64_t, Lengths>()), true)) ||
            ...);
  };
  if (!copy_if_one_of.template operator()<2, 4, 8, 12, 16, 32, 64, 128>()) copy(bytes);
}

}  // namespace edgewise
