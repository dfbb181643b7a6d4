// What the spatial kernels share.
#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/cpu/spatial_kernels.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

constexpr std::int64_t kDoubleLanes = kLanes<double>;
using Doubles = Vector<double, kDoubleLanes>;
constexpr double kFar = __builtin_huge_val();

template <typename V>
EDGEWISE_INLINE V lesser(V left, V right) {
  return left < right ? left : right;
}

template <typename V>
EDGEWISE_INLINE V greater(V left, V right) {
  return left > right ? left : right;
}

/// A bit for each lane of a comparison's result.
template <typename Mask>
EDGEWISE_INLINE unsigned lane_bits(Mask mask) {
  constexpr bool kIsWide = sizeof(mask[0]) == 8;
#ifdef __AVX512F__
  if constexpr (sizeof(Mask) == 64) {
    const auto words = bit_cast<__m512i>(mask);
    return kIsWide ? _mm512_movepi64_mask(words) : _mm512_movepi32_mask(words);
  }
#endif
#ifdef __AVX2__
  if constexpr (sizeof(Mask) == 32) {
    return kIsWide ? _mm256_movemask_pd(bit_cast<__m256d>(mask))
                   : _mm256_movemask_ps(bit_cast<__m256>(mask));
  }
#endif
#ifdef __SSE2__
  if constexpr (sizeof(Mask) == 16) {
    return kIsWide ? _mm_movemask_pd(bit_cast<__m128d>(mask))
                   : _mm_movemask_ps(bit_cast<__m128>(mask));
  }
#endif
  unsigned bits = 0;
  for (unsigned i = 0; i < sizeof(Mask) / (kIsWide ? 8 : 4); ++i) bits |= (mask[i] & 1) << i;
  return bits;
}

/// The leaves [first_leaf, first_leaf + leaves) under a node.
struct Subtree {
  std::int64_t node;
  std::int64_t first_leaf;
  std::int64_t leaves;

  EDGEWISE_INLINE Subtree first_child() const { return {node + 1, first_leaf, (leaves + 1) / 2}; }
  EDGEWISE_INLINE Subtree second_child() const {
    const std::int64_t before = (leaves + 1) / 2;
    return {node + 2 * before, first_leaf + before, leaves - before};
  }
};

/// Calls body.operator()<Dims>(), where 0 stands for any number of dimensions.
template <typename Body>
EDGEWISE_INLINE void with_dims(std::int64_t dims, const Body& body) {
  if (dims == 3) return body.template operator()<3>();
  body.template operator()<0>();
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
