// Elementary functions of a vector. float32 has series; float64 calls the C library for each lane.
#pragma once

#include "kernels/cpu/pass_rows.h"
#include "kernels/cpu/tails.h"

namespace edgewise::cpu::EDGEWISE_BUILD::pass {

using Floats = Lanes<float>;
using Doubles = Lanes<double>;
using FloatBits = Vector<std::int32_t, kLanes<float>>;

constexpr double kPi = 3.14159265358979323846;
constexpr double kRootOfHalf = 0.70710678118654752440;

template <typename V, typename Function>
EDGEWISE_INLINE V each_lane(V x, Function function) {
  for (unsigned lane = 0; lane < sizeof(x) / sizeof(x[0]); ++lane) x[lane] = function(x[lane]);
  return x;
}

/// The coefficients start with the constant one.
template <typename... Higher>
EDGEWISE_INLINE Floats polynomial(Floats x, double lowest, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return all(static_cast<float>(lowest));
  } else {
    return polynomial(x, higher...) * x + static_cast<float>(lowest);
  }
}

template <typename V>
EDGEWISE_INLINE V magnitude(V x) {
  using Bits = decltype(x < 0);
  return bit_cast<V>(bit_cast<Bits>(x) & ~bit_cast<Bits>(-V{}));
}

EDGEWISE_INLINE Floats root(Floats x) {
  Floats y;
  EDGEWISE_UNROLL
  for (int lane = 0; lane < kLanes<float>; ++lane) y[lane] = __builtin_sqrtf(x[lane]);
  return y;
}
EDGEWISE_INLINE Doubles root(Doubles x) {
  return each_lane(x, [](double each) { return __builtin_sqrt(each); });
}

EDGEWISE_INLINE Floats power(Floats x, float exponent) {
  return each_lane(x, [=](float each) { return __builtin_powf(each, exponent); });
}
EDGEWISE_INLINE Doubles power(Doubles x, double exponent) {
  return each_lane(x, [=](double each) { return __builtin_pow(each, exponent); });
}

/// It keeps a NaN. Compilers make four instructions of these two.
EDGEWISE_INLINE Floats clamped(Floats x, float low, float high) {
#if defined(__AVX2__) && EDGEWISE_VECTOR_BYTES == 32
  return _mm256_min_ps(all(high), _mm256_max_ps(all(low), x));
#else
  const Floats raised = x < low ? all(low) : x;
  return raised > high ? all(high) : raised;
#endif
}

/// It may give 0 for what is nearly subnormal.
EDGEWISE_INLINE Floats quick_exp(Floats x) {
  // As in exp.h, but with a fitted polynomial, within two units of the last place.
  constexpr float kRounder = 0x1.8p23F + 126;
  const Floats bounded = clamped(x, -87.4F, 88.9F);
  const Floats rounded = bounded * 1.44269504089F + kRounder;
  const Floats n = rounded - kRounder;
  const Floats r = bounded - n * 0.693359375F + n * 2.12194440055e-4F;
  const Floats square = r * r;
  const Floats twice =
      polynomial(r, 2, 1.99999941) + square * (polynomial(r, 0.999982982, 0.333352731) +
                                               square * polynomial(r, 0.083795975, 0.0165806353));
  return twice * bit_cast<Floats>(bit_cast<Bits32<kLanes<float>>>(rounded) << 23);
}
EDGEWISE_INLINE Doubles quick_exp(Doubles x) {
  return each_lane(x, [](double each) { return __builtin_exp(each); });
}

EDGEWISE_INLINE Floats full_exp(Floats x) {
  constexpr float kExpOfMinus32 = 1.2664165549094176e-14F;
  const auto is_tiny = x < -64;
  return quick_exp(is_tiny ? x + 32 : x) * (is_tiny ? all(kExpOfMinus32) : all(1.0F));
}
EDGEWISE_INLINE Doubles full_exp(Doubles x) { return quick_exp(x); }

/// For x up to 0.
EDGEWISE_INLINE Floats exp_less_one(Floats x) {
  return exp_minus_one<float, kLanes<float>>(x, quick_exp(x));
}
EDGEWISE_INLINE Doubles exp_less_one(Doubles x) {
  return each_lane(x, [](double each) { return __builtin_expm1(each); });
}

/// log(1 + x) = 2 atanh(x / (2 + x)), for x from -1/2 to 1.
EDGEWISE_INLINE Floats log_one_plus(Floats x) {
  const Floats s = x / (x + 2);
  return s * polynomial(s * s, 2, 0.666664131, 0.400217013, 0.279991004, 0.28024677);
}
EDGEWISE_INLINE Doubles log_one_plus(Doubles x) {
  return each_lane(x, [](double each) { return __builtin_log1p(each); });
}

EDGEWISE_INLINE Floats logarithm(Floats x) {
  constexpr int kFraction = 23;
  const auto is_subnormal = x < 0x1p-126F;
  const auto bits = bit_cast<FloatBits>(is_subnormal ? x * 0x1p24F : x);
  const FloatBits twos =
      (bits - bit_cast<std::int32_t>(static_cast<float>(kRootOfHalf))) >> kFraction;
  const auto near_one = bit_cast<Floats>(bits - twos * (1 << kFraction));
  const Floats y = convert<float, kLanes<float>>(twos - (is_subnormal & 24)) * 0.69314718056F +
                   log_one_plus(near_one - 1);
  const Floats unusual = x == 0 ? all(-__builtin_inff()) : x < 0 ? all(__builtin_nanf("")) : x;
  return ((x > 0) & (x < __builtin_inff())) != 0 ? y : unusual;
}
EDGEWISE_INLINE Doubles logarithm(Doubles x) {
  return each_lane(x, [](double each) { return __builtin_log(each); });
}

template <typename V>
EDGEWISE_INLINE V logistic(V x) {
  return 1 / (1 + quick_exp(-x));
}

template <typename V>
EDGEWISE_INLINE V hyperbolic_tangent(V x) {
  const V less = exp_less_one(magnitude(x) * -2);
  const V y = less / (less + 2);
  return x < 0 ? y : -y;
}

/// The normal distribution's, by formula 7.1.26 of Abramowitz and Stegun: within 1e-7.
EDGEWISE_INLINE Floats normal_share_below(Floats x) {
  const Floats t = 1 / (1 + magnitude(x) * static_cast<float>(0.3275911 * kRootOfHalf));
  const Floats tail =
      polynomial(t, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429) * t *
      quick_exp(x * x * -0.5F) * 0.5F;
  return x < 0 ? tail : 1 - tail;
}
EDGEWISE_INLINE Doubles normal_share_below(Doubles x) {
  return each_lane(x, [](double each) { return 0.5 * __builtin_erfc(-each * kRootOfHalf); });
}

/// The sine, or the cosine. Half turns are taken off in float64.
template <bool IsCosine>
EDGEWISE_INLINE Floats wave(Floats x) {
  constexpr int kN = kLanes<float>;
  constexpr float kRounder = 0x1.8p23F;
  constexpr float kShift = IsCosine ? 0.5F : 0.0F;
  const Floats rounded = (x * static_cast<float>(1 / kPi) + kShift) + kRounder;
  const Floats turns = (rounded - kRounder) - kShift;
  const Floats r = convert<float, kN>(convert<double, kN>(x) - convert<double, kN>(turns) * kPi);
  const Floats y = r * polynomial(r * r, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880,
                                  -1. / 39916800, 1. / 6227020800);
  const Floats near = (bit_cast<FloatBits>(rounded) & 1) != 0 ? -y : y;
  const auto is_far = magnitude(x) > 0x1p16F;
  if (!has_any<float, kN>(is_far)) return near;
  // A lane's result must not depend on its neighbours, which may be padding.
  const auto exact = [](float each) {
    return IsCosine ? __builtin_cosf(each) : __builtin_sinf(each);
  };
  return is_far ? each_lane(x, exact) : near;
}
template <bool IsCosine>
EDGEWISE_INLINE Doubles wave(Doubles x) {
  return each_lane(
      x, [](double each) { return IsCosine ? __builtin_cos(each) : __builtin_sin(each); });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD::pass
