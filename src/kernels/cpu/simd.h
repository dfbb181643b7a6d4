// Vectors through the GCC and Clang extension, compiled once per instruction set.
//
// All of this folder lives in the namespace that EDGEWISE_BUILD names, and must inline whatever it
// uses from outside: the linker would otherwise be free to hand an AVX-512 copy of a shared
// function to an AVX2 caller. The test `isa_symbols` enforces that.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "edgewise/array.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define EDGEWISE_INLINE inline __attribute__((always_inline))
#define EDGEWISE_INLINE_LAMBDA __attribute__((always_inline))
#define EDGEWISE_UNROLL _Pragma("GCC unroll 16")

namespace edgewise::cpu::EDGEWISE_BUILD {

constexpr int kVectorBytes = EDGEWISE_VECTOR_BYTES;
constexpr int kLineBytes = 64;

template <typename T>
using Accumulator = std::conditional_t<std::is_class_v<T>, float, T>;

template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(Accumulator<T>);

template <typename T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * N)));  // NOLINT(modernize-use-using)
};

// Compilers pass one-lane vectors through integer registers, so one lane is a plain scalar.
template <typename T>
struct VectorOf<T, 1> {
  using Type = T;
};

template <typename T, int N>
using Vector = typename VectorOf<T, N>::Type;

/// The integer that a comparison of two `T` yields in each lane.
template <typename T>
using LaneInt = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <typename To, typename From>
EDGEWISE_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

template <typename V>
EDGEWISE_INLINE V load_raw(const void* address) {
  V value;
  std::memcpy(&value, address, sizeof(V));
  return value;
}

template <typename V>
EDGEWISE_INLINE void store_raw(void* address, V value) {
  std::memcpy(address, &value, sizeof(V));
}

template <int N, typename T>
EDGEWISE_INLINE Vector<T, N> splat(T value) {
  return value - Vector<T, N>{};  // Unlike an addition, this keeps -0 and so folds away.
}

template <typename To, int N, typename From>
EDGEWISE_INLINE Vector<To, N> convert(From from) {
  if constexpr (N == 1) {
    return static_cast<To>(from);
  } else {
    return __builtin_convertvector(from, Vector<To, N>);
  }
}

/// {0, 1, ..., N - 1}
template <typename T, int N>
EDGEWISE_INLINE Vector<T, N> lane_numbers() {
  constexpr T kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_raw<Vector<T, N>>(kNumbers);
}

/// Lane by lane, which compilers turn into one shuffle. A cast would send the vector to memory.
template <typename T, int First, typename V, int... Lanes>
EDGEWISE_INLINE auto lanes_from(V value, std::integer_sequence<int, Lanes...>) {
  return Vector<T, sizeof...(Lanes)>{value[First + Lanes]...};
}

/// Combines halves until `Keep` lanes are left.
template <int Keep, typename T, int N, typename Function>
EDGEWISE_INLINE Vector<T, Keep> fold(Vector<T, N> value, Function combine) {
  if constexpr (N == Keep) {
    return value;
  } else {
    const auto half = std::make_integer_sequence<int, N / 2>();
    return fold<Keep, T, N / 2>(
        combine(lanes_from<T, 0>(value, half), lanes_from<T, N / 2>(value, half)), combine);
  }
}

/// The address need not be valid.
EDGEWISE_INLINE void prefetch(const void* base, std::int64_t byte_offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + byte_offset;
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// An aligned store that leaves the cache alone, where there is one. End with `finish_bypassing`.
template <typename V>
EDGEWISE_INLINE void stream_raw(void* address, V value) {
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64) {
    return _mm512_stream_si512(static_cast<__m512i*>(address), bit_cast<__m512i>(value));
  }
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {
    return _mm256_stream_si256(static_cast<__m256i*>(address), bit_cast<__m256i>(value));
  }
#endif
#ifdef __SSE2__
  if constexpr (sizeof(V) == 16) {
    return _mm_stream_si128(static_cast<__m128i*>(address), bit_cast<__m128i>(value));
  }
#endif
  store_raw(address, value);
}

/// Calls body.operator()<N>(), with the most lanes, up to `Lanes`, that fit in `width`.
template <int Lanes, typename Body>
EDGEWISE_INLINE auto with_lanes(std::int64_t width, const Body& body) {
  if constexpr (Lanes > 1) {
    if (width < Lanes) return with_lanes<Lanes / 2>(width, body);
  }
  return body.template operator()<Lanes>();
}

/// Calls body(column) for vectors that cover `width` columns. The last one overlaps its neighbour,
/// which needs no mask and never leaves the row.
template <int N, typename Body>
EDGEWISE_INLINE void for_each_vector(std::int64_t width, const Body& body) {
  const std::int64_t last = width - N;
  for (std::int64_t column = 0; column < last; column += N) body(column);
  body(last);
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
