// Random numbers that any thread can draw for any item, in any order.
#pragma once

#include <array>
#include <cstdint>

namespace edgewise {

#ifdef __CUDACC__
#define EDGEWISE_ON_ANY_DEVICE __host__ __device__
#else
#define EDGEWISE_ON_ANY_DEVICE
#endif

/// Output number `item` of the SplitMix64 generator (Steele, Lea and Flood, 2014).
EDGEWISE_ON_ANY_DEVICE constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint64_t item) {
  std::uint64_t bits = seed + (item + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

/// Uniform on (0, 1), which excludes both ends.
constexpr double unit_interval(std::uint64_t bits) {
  return (static_cast<double>(static_cast<std::int64_t>(bits >> 12)) + 0.5) * 0x1p-52;
}

/// The numbers of one item.
class RandomStream {
 public:
  constexpr RandomStream(std::uint64_t seed, std::uint64_t item) : seed_(random_bits(seed, item)) {}

  constexpr std::uint64_t bits() { return random_bits(seed_, drawn_++); }

  constexpr double unit() { return unit_interval(bits()); }

  /// Exactly uniform on [0, bound), by Lemire's multiplication with rejection (2019).
  constexpr std::int64_t below(std::int64_t bound) {
    const auto range = static_cast<std::uint64_t>(bound);
    __uint128_t product = __uint128_t{bits()} * range;
    if (static_cast<std::uint64_t>(product) < range) [[unlikely]] {
      const std::uint64_t surplus = -range % range;
      while (static_cast<std::uint64_t>(product) < surplus) product = __uint128_t{bits()} * range;
    }
    return static_cast<std::int64_t>(product >> 64);
  }

  /// Independent draws below `first` and `second`, whose product must fit 64 bits, from one word
  /// (Brackett-Rozinsky and Lemire, 2024).
  constexpr std::array<std::uint64_t, 2> below_each(std::uint64_t first, std::uint64_t second) {
    const std::uint64_t range = first * second;
    while (true) {
      const __uint128_t one = __uint128_t{bits()} * first;
      const __uint128_t two = __uint128_t{static_cast<std::uint64_t>(one)} * second;
      const auto rest = static_cast<std::uint64_t>(two);
      if (rest >= range || rest >= -range % range) [[likely]] {
        return {static_cast<std::uint64_t>(one >> 64), static_cast<std::uint64_t>(two >> 64)};
      }
    }
  }

 private:
  std::uint64_t seed_;
  std::uint64_t drawn_ = 0;
};

}  // namespace edgewise
