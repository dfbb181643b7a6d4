// Covering a row's columns with a few vectors.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/simd.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// Calls body.operator()<N, Count>() for the `Count` vectors of `N` lanes that cover `width`
/// columns, which must be at most Lanes * MaxCount.
template <int Lanes, int MaxCount, typename Body>
EDGEWISE_INLINE auto with_tile(int width, const Body& body) {
  if constexpr (MaxCount > 1) {
    if (width > Lanes * (MaxCount - 1)) return body.template operator()<Lanes, MaxCount>();
    return with_tile<Lanes, MaxCount - 1>(width, body);
  } else {
    if constexpr (Lanes > 1) {
      if (width < Lanes) return with_tile<Lanes / 2, (Lanes > 2 ? 2 : 1)>(width, body);
    }
    return body.template operator()<Lanes, 1>();
  }
}

/// Where vector `i` of a tile starts. The last overlaps its neighbour; both compute the same.
template <int N, int Count>
EDGEWISE_INLINE std::int64_t tile_column(int i, std::int64_t width) {
  return Count > 1 && i == Count - 1 ? width - N : std::int64_t{i} * N;
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
