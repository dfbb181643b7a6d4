// The arithmetic of each reduction, for scalars and vectors alike.
#pragma once

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/simd.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

template <Combine C>
struct Rule {
  static constexpr bool kWeighted =
      C == Combine::weighted_sum || C == Combine::weighted_min || C == Combine::weighted_max;
  static constexpr bool kTracksWinner = C == Combine::argmin || C == Combine::argmax;
  static constexpr bool kMin = is_min(C);
  static constexpr bool kExtreme = kMin || is_max(C);

  template <typename A>
  static consteval A identity() {
    return identity_of<A>(C);
  }

  template <typename V>
  EDGEWISE_INLINE V operator()(V total, V value) const {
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
  static EDGEWISE_INLINE auto beats(V value, V best) {
    if constexpr (kMin) {
      return ((value >= best) | (best != best)) == 0;
    } else {
      return ((value <= best) | (best != best)) == 0;
    }
  }

 private:
  template <typename V>
  static EDGEWISE_INLINE V with_nans_of(V value, V result) {
    const auto is_nan = value != value;
    if constexpr (std::is_arithmetic_v<V>) {
      return is_nan ? value : result;
    } else {
      return bit_cast<V>(bit_cast<decltype(value != value)>(result) | is_nan);  // All ones is NaN.
    }
  }
};

/// Calls body.operator()<C>() with `combine` as a constant.
template <int Candidate = 0, typename Body>
EDGEWISE_INLINE auto with_combine(Combine combine, const Body& body) {
  constexpr auto kCandidate = static_cast<Combine>(Candidate);
  if constexpr (kCandidate != Combine::argmax) {
    if (combine != kCandidate) return with_combine<Candidate + 1>(combine, body);
  }
  return body.template operator()<kCandidate>();
}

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
