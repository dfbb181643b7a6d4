// What the passes over blocks of rows share.
#pragma once

#include <array>
#include <type_traits>

#include "edgewise/combination.h"
#include "kernels/cpu/build.h"
#include "ops/checks.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise::combination {

constexpr std::string_view kCombine = "combine";
constexpr std::int64_t kBlockRows = cpu::kBlockRows;

template <typename Item>
using ForEachRow = std::array<Item, kBlockRows>;

template <typename T>
const cpu::CombinationKernels<T>& kernels_of() {
  const cpu::CombinationKernelTables& tables = cpu::active_build().combination_kernels();
  if constexpr (std::is_same_v<T, float>) {
    return tables.float32;
  } else {
    return tables.float64;
  }
}

/// For scratch rows: an odd number of cache lines, so that a column spreads over the cache's sets.
template <typename T>
constexpr std::int64_t padded_stride(std::int64_t width) {
  constexpr std::int64_t kLine = kCacheLine / sizeof(T);
  return (ceil_div(width, kLine) | 1) * kLine;
}

template <typename T, typename Void>
auto* row_of(const BasicArray<Void>& array, std::int64_t row) {
  using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;
  return static_cast<Element*>(array.data) + row * array.width;
}

inline std::int64_t place_of(const Places& places, std::int64_t i) {
  return places ? (*places)[i] : i;
}

/// Whether `out` is too large to stay in the cache, and has rows that can be stored past it.
template <typename T>
bool bypasses_cache(const Output& out) {
  const auto starts = reinterpret_cast<std::uintptr_t>(out.data) | out.row_bytes();
  return out.rows * out.row_bytes() > last_level_cache_bytes() / 2 &&
         starts % (kernels_of<T>().lanes * sizeof(T)) == 0;
}

/// Checks that `count` rows can be picked from `bound`, by these places or as the first ones.
inline void check_places(std::string_view name, const Places& places, std::int64_t count,
                         std::int64_t bound) {
  const std::int64_t given = places ? std::ssize(*places) : count;
  require(given == count, kCombine, ": ", name, " has ", given, " places, but it needs ", count);
  if (count == 0) return;
  bool increases = true;
  for (std::int64_t i = 1; places && i < count; ++i) increases &= (*places)[i - 1] < (*places)[i];
  require(increases, kCombine, ": the places of ", name, " must increase");
  require<std::out_of_range>(place_of(places, 0) >= 0 && place_of(places, count - 1) < bound,
                             kCombine, ": the places of ", name, " must lie within ", bound,
                             " rows");
}

}  // namespace edgewise::combination
