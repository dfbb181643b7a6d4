// Whether floats are all zero. It stops at the first chunk that is not.
#pragma once

#include <cstdint>
#include <cstring>

#include "edgewise/array.h"

namespace edgewise {

/// For `count` rows from `first` on.
inline bool are_zero_rows(const Input& array, std::int64_t first, std::int64_t count = 1) {
  constexpr std::int64_t kWord = sizeof(std::uint64_t);
  constexpr std::int64_t kChunk = 16 * kWord;
  const std::uint64_t magnitudes = is_half(array.dtype)            ? 0x7fff7fff7fff7fff
                                   : array.dtype == DType::float32 ? 0x7fffffff7fffffff
                                                                   : 0x7fffffffffffffff;
  const auto* next = static_cast<const char*>(array.at(first));
  std::int64_t left = count * array.row_bytes();
  std::uint64_t bits = 0;
  const auto take = [&](std::int64_t bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, next, bytes);
    bits |= word;
    next += bytes;
  };
  for (; left >= kChunk; left -= kChunk) {
    for (std::int64_t i = 0; i < kChunk / kWord; ++i) take(kWord);
    if ((bits & magnitudes) != 0) return false;
  }
  for (; left >= kWord; left -= kWord) take(kWord);
  if (left >= 4) take(4);
  if (left % 4 != 0) take(2);
  return (bits & magnitudes) == 0;
}

}  // namespace edgewise
