// Which lanes are not zero, and dropout's draw for each.
#pragma once

#include "kernels/cpu/convert.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// One bit for each lane that is not 0. NaN is not.
template <int N, typename A>
EDGEWISE_INLINE std::uint32_t nonzero_lanes(Vector<A, N> value) {
  const auto differs = value != 0;
#if defined(__AVX512F__)
  if constexpr (N == 16) return _mm512_cmpneq_ps_mask(value, _mm512_setzero_ps());
#elif defined(__AVX2__)
  if constexpr (N == 8) return _mm256_movemask_ps(bit_cast<__m256>(differs));
#elif defined(__SSE2__)
  if constexpr (N == 4 && sizeof(A) == 4) return _mm_movemask_ps(bit_cast<__m128>(differs));
#endif
  using Lane = LaneInt<A>;
  return fold<1, Lane, N>(differs & (splat<N>(Lane{1}) << lane_numbers<Lane, N>()),
                          [](auto a, auto b) EDGEWISE_INLINE_LAMBDA { return a | b; });
}

/// A Weyl sequence through two rounds of shifting and multiplying, with half the key before each.
/// The factors are those of Wellons's lowbias32. Its last shift moves no high bit, and is left out.
template <int N>
EDGEWISE_INLINE Bits32<N> draws(std::uint64_t key, int first) {
  constexpr std::uint32_t kStep = 0x9e3779b9U;
  Bits32<N> bits = lane_numbers<std::uint32_t, N>() * kStep +
                   (static_cast<std::uint32_t>(first) * kStep + static_cast<std::uint32_t>(key));
  bits = ((bits ^ (bits >> 16)) * 0x7feb352dU) ^ static_cast<std::uint32_t>(key >> 32);
  return (bits ^ (bits >> 15)) * 0x846ca68bU;
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
