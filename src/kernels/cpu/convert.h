// Loads that widen stored elements to their accumulator, and stores that round to nearest even.
#pragma once

#include "kernels/cpu/simd.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

template <int N>
using Bits16 = Vector<std::uint16_t, N>;
template <int N>
using Bits32 = Vector<std::uint32_t, N>;

// The unmasked AVX-512 conversions draw a false warning from GCC 12.
constexpr std::uint16_t kAllLanes = 0xffff;

template <int N>
EDGEWISE_INLINE Bits32<N> zero_extend(Bits16<N> bits) {
  // GCC splits the generic conversion in two.
#ifdef __AVX512F__
  if constexpr (N == 16)
    return bit_cast<Bits32<N>>(_mm512_maskz_cvtepu16_epi32(kAllLanes, bit_cast<__m256i>(bits)));
#endif
#ifdef __AVX2__
  if constexpr (N == 8) return bit_cast<Bits32<N>>(_mm256_cvtepu16_epi32(bit_cast<__m128i>(bits)));
#endif
  return convert<std::uint32_t, N>(bits);
}

template <int N>
EDGEWISE_INLINE Vector<float, N> from_float16(Bits16<N> half) {
  using Floats = Vector<float, N>;
#ifdef __AVX512F__
  if constexpr (N == 16) return _mm512_maskz_cvtph_ps(kAllLanes, bit_cast<__m256i>(half));
#endif
#ifdef __F16C__
  if constexpr (N == 8) return _mm256_cvtph_ps(bit_cast<__m128i>(half));
  if constexpr (N == 4) return _mm_cvtph_ps(_mm_cvtsi64_si128(bit_cast<std::int64_t>(half)));
  if constexpr (N == 1) return _cvtsh_ss(half);
#endif
#ifdef __aarch64__
  if constexpr (N == 4) return vcvt_f32_f16(bit_cast<float16x4_t>(half));
#endif
  constexpr std::uint32_t kExponentOne = 1U << 23;
  constexpr std::uint32_t kRebias = (127 - 15) * kExponentOne;
  const Bits32<N> bits = zero_extend<N>(half);
  const Bits32<N> magnitude = (bits & 0x7fffU) << 13;
  const Bits32<N> normal = magnitude + kRebias;
  // A subnormal is given an implicit one, which is then subtracted.
  const auto subnormal = bit_cast<Bits32<N>>(bit_cast<Floats>(normal + kExponentOne) - 0x1p-14F);
  Bits32<N> result = magnitude < kExponentOne ? subnormal : normal;
  result = magnitude >= 31 * kExponentOne ? normal + kRebias : result;  // infinity or NaN
  return bit_cast<Floats>(result | ((bits & 0x8000U) << 16));
}

template <int N>
EDGEWISE_INLINE Bits16<N> to_float16(Vector<float, N> value) {
#ifdef __AVX512F__
  if constexpr (N == 16) return bit_cast<Bits16<N>>(_mm512_maskz_cvtps_ph(kAllLanes, value, 0));
#endif
#ifdef __F16C__
  if constexpr (N == 8) return bit_cast<Bits16<N>>(_mm256_cvtps_ph(value, 0));
#endif
#ifdef __aarch64__
  if constexpr (N == 4) return bit_cast<Bits16<N>>(vcvt_f16_f32(value));
#endif
  constexpr std::uint32_t kExponentOne = 1U << 23;
  const auto bits = bit_cast<Bits32<N>>(value);
  const Bits32<N> magnitude = bits & 0x7fffffffU;
  const Bits32<N> normal =
      (magnitude - (127 - 15) * kExponentOne + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  // Adding one half makes the processor round at a subnormal's last bit.
  const Bits32<N> subnormal =
      bit_cast<Bits32<N>>(bit_cast<Vector<float, N>>(magnitude) + 0.5F) - 126 * kExponentOne;
  Bits32<N> result = magnitude < (127 - 14) * kExponentOne ? subnormal : normal;
  result = magnitude >= (127 + 16) * kExponentOne ? splat<N>(0x7c00U) : result;  // infinity
  result = magnitude > 255 * kExponentOne ? splat<N>(0x7e00U) : result;          // NaN
  return convert<std::uint16_t, N>(result | ((bits >> 16) & 0x8000U));
}

template <int N>
EDGEWISE_INLINE Bits16<N> to_bfloat16(Vector<float, N> value) {
  const auto bits = bit_cast<Bits32<N>>(value);
  const Bits32<N> rounded = (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  return convert<std::uint16_t, N>(value == value ? rounded : splat<N>(0x7fc0U));
}

template <int N, typename T>
EDGEWISE_INLINE Vector<Accumulator<T>, N> load(const T* address) {
  if constexpr (std::is_same_v<T, Float16>) {
    return from_float16<N>(load_raw<Bits16<N>>(address));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<Vector<float, N>>(zero_extend<N>(load_raw<Bits16<N>>(address)) << 16);
  } else {
    return load_raw<Vector<T, N>>(address);
  }
}

/// The bits that `value` is stored as.
template <int N, typename T>
EDGEWISE_INLINE auto narrow(Vector<Accumulator<T>, N> value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return to_float16<N>(value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16<N>(value);
  } else {
    return value;
  }
}

template <int N, typename T>
EDGEWISE_INLINE void store(T* address, Vector<Accumulator<T>, N> value) {
  store_raw(address, narrow<N, T>(value));
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
