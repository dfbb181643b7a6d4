// The arithmetic of each reduction, for scalars and vectors alike. The ops and every build of the
// kernels share it, so all of it must be inlined: see simd.h.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace edgewise::cpu {

enum class Combine : std::uint8_t {
  sum,
  min,
  max,
  mul,
  weighted_sum,
  weighted_min,
  weighted_max,
  argmin,
  argmax,
};

template <Combine C>
struct Rule {
  static constexpr bool kWeighted =
      C == Combine::weighted_sum || C == Combine::weighted_min || C == Combine::weighted_max;
  static constexpr bool kTracksWinner = C == Combine::argmin || C == Combine::argmax;
  static constexpr bool kMin =
      C == Combine::min || C == Combine::weighted_min || C == Combine::argmin;
  static constexpr bool kExtreme =
      kMin || C == Combine::max || C == Combine::weighted_max || C == Combine::argmax;

  /// The result of a group with no rows.
  static constexpr int kEmpty = C == Combine::mul ? 1 : 0;

  template <typename A>
  static consteval A identity() {
    using Limits = std::numeric_limits<A>;
    if (kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (kExtreme) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    return kEmpty;
  }

  template <typename V>
  [[gnu::always_inline]] V operator()(V total, V value) const {
    if constexpr (kExtreme) {
      // A NaN total loses no comparison, and so stays.
      V best;
      if constexpr (kMin) {
        best = value < total ? value : total;
      } else {
        best = value > total ? value : total;
      }
      return with_nans_of(value, best);
    } else if constexpr (C == Combine::mul) {
      return total * value;
    } else {
      return total + value;
    }
  }

  /// Whether `value` replaces the winner so far. The first NaN beats everything.
  template <typename V>
  [[gnu::always_inline]] static auto beats(V value, V best) {
    if constexpr (kMin) {
      return ((value >= best) | (best != best)) == 0;
    } else {
      return ((value <= best) | (best != best)) == 0;
    }
  }

 private:
  template <typename V>
  [[gnu::always_inline]] static V with_nans_of(V value, V result) {
    const auto is_nan = value != value;
    if constexpr (std::is_arithmetic_v<V>) {
      return is_nan ? value : result;
    } else {
      using Bits = decltype(value != value);
      return __builtin_bit_cast(V, __builtin_bit_cast(Bits, result) | is_nan);  // All ones is NaN.
    }
  }
};

/// Calls body.operator()<C>() with `combine` as a constant.
template <int Candidate = 0, typename Body>
[[gnu::always_inline]] inline auto with_combine(Combine combine, const Body& body) {
  constexpr auto kCandidate = static_cast<Combine>(Candidate);
  if constexpr (kCandidate != Combine::argmax) {
    if (combine != kCandidate) return with_combine<Candidate + 1>(combine, body);
  }
  return body.template operator()<kCandidate>();
}

}  // namespace edgewise::cpu
