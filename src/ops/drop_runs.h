// Each run of elements gets a 64-bit key from SplitMix64, and each element a 32-bit hash of that
// key and its place in the run, which vectors can compute.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>

#include "edgewise/dropout.h"
#include "kernels/cpu/element_kernels.h"
#include "runtime/message.h"
#include "runtime/random.h"

namespace edgewise {

inline void check_drops(std::string_view op, const Drops& drops) {
  require(drops.chance >= 0 && drops.chance < 1 && std::isfinite(drops.scale), op,
          ": the chance must be from 0 to below 1, and the scale finite");
}

/// The least draw that keeps an element.
inline std::uint32_t threshold_of(const Drops& drops) {
  return static_cast<std::uint32_t>(drops.chance * 0x1p32);
}

/// Calls body(column, count, key, place in the run) for each part of a row that lies in one run.
template <typename Body>
void for_each_run(const Drops& drops, std::int64_t row, std::int64_t width, const Body& body) {
  for (std::int64_t column = 0; column < width;) {
    const auto element = static_cast<std::uint64_t>(row * width + column);
    const auto first = static_cast<int>(element % cpu::kRunElements);
    const auto count = static_cast<int>(std::min(width - column, cpu::kRunElements - first));
    body(column, count, random_bits(drops.seed, element / cpu::kRunElements), first);
    column += count;
  }
}

}  // namespace edgewise
