// The activation, dropout and residual of a block, and their gradient. Where the last vector of a
// row overlaps its neighbour, both write the same.
#pragma once

#include "kernels/cpu/combination_kernels.h"
#include "kernels/cpu/exp.h"
#include "kernels/cpu/lane_bits.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

constexpr int kTraceWordRows = 32;

template <typename T>
void draw_factors(std::uint64_t key, int first, int count, std::uint32_t threshold, T scale,
                  T* out) {
  constexpr int kN = kLanes<T>;
  for (int i = 0; i < count; i += kN) {
    const auto is_kept = convert<LaneInt<T>, kN>(draws<kN>(key, first + i) >= threshold);
    store<kN>(out + i, is_kept ? splat<kN>(scale) : Vector<T, kN>{});
  }
}

/// exp(x) - 1 for x up to 0, without cancellation near 0.
template <typename T, int N>
EDGEWISE_INLINE Vector<T, N> exp_minus_one(Vector<T, N> x, Vector<T, N> exponential) {
  const auto series = exp_series < 1, sizeof(T) == 4 ? 7 : 13 > (x, T{1}) * x;
  return x > T{-0.34375} ? series : exponential - 1;
}

template <typename T, int N, typename Lanes>
EDGEWISE_INLINE bool has_any(Lanes lanes) {
  return fold<1, LaneInt<T>, N>(lanes,
                                [](auto a, auto b) EDGEWISE_INLINE_LAMBDA { return a | b; }) != 0;
}

/// Bits of which some are set, beside the sign, unless `value` is finite.
template <typename T, int N>
EDGEWISE_INLINE auto bits_unless_finite(Vector<T, N> value) {
  return bit_cast<Vector<LaneInt<T>, N>>(value * T{0});
}

template <typename T, int N, Curve C>
[[gnu::noinline]] bool tail_rows(const TailArgs<T>& given) {
  const TailArgs<T> args = given;  // A copy, which no store can alias.
  using V = Vector<T, N>;
  using Words = Vector<std::int32_t, N>;
  Vector<LaneInt<T>, N> flaws = {};
  for (int row = 0; row < args.rows; ++row) {
    const T* const sums = args.from + row * args.stride;
    const T* const factors = args.factors ? args.factors + row * args.stride : nullptr;
    const T* const residual = args.residual ? args.residual[row] : nullptr;
    T* const out = args.out + row * args.width;
    const std::int64_t traced = (C == Curve::elu ? row : row / kTraceWordRows) * args.width;
    const auto bit = static_cast<std::int32_t>(1U << row % kTraceWordRows);
    for_each_vector<N>(args.width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      V sum = load<N>(sums + column);
      if (args.bias) sum += load<N>(args.bias + column);
      flaws |= bits_unless_finite<T, N>(sum);
      V value = sum;
      if constexpr (C == Curve::relu) value = sum > 0 ? sum : V{};
      if constexpr (C == Curve::leaky_relu) value = sum > 0 ? sum : sum * args.slope;
      if constexpr (C == Curve::elu) {
        const V exponential = exp<T, N>(sum);
        value = sum > 0 ? sum : exp_minus_one<T, N>(sum, exponential) * args.slope;
        if (args.trace) {
          store<N>(static_cast<T*>(args.trace) + traced + column,
                   sum > 0 ? splat<N>(T{1}) : exponential * args.slope);
        }
      }
      if (factors) value *= load<N>(factors + column);
      if ((C == Curve::relu || C == Curve::leaky_relu) && args.trace) {
        // Under a ReLU the bit says that the element was kept, too.
        const auto is_set = convert<std::int32_t, N>(C == Curve::relu ? value != 0 : sum > 0);
        std::int32_t* const words = static_cast<std::int32_t*>(args.trace) + traced + column;
        store_raw(words, load_raw<Words>(words) | ((N == 1 ? -is_set : is_set) & bit));
      }
      if (residual) value += load<N>(residual + column);
      args.bypasses_cache ? stream_raw(out + column, value) : store<N>(out + column, value);
    });
  }
  return !has_any<T, N>(flaws + flaws);
}

template <typename T, int N, Curve C>
[[gnu::noinline]] bool tail_gradient_rows(const TailArgs<T>& given) {
  const TailArgs<T> args = given;
  using V = Vector<T, N>;
  using Lanes = Vector<LaneInt<T>, N>;
  Lanes flaws = {};
  for (int row = 0; row < args.rows; ++row) {
    const T* const grads = args.from + row * args.width;
    const T* const factors = args.factors ? args.factors + row * args.stride : nullptr;
    T* const out = args.out ? args.out + row * args.width : nullptr;
    const std::int64_t traced = (C == Curve::elu ? row : row / kTraceWordRows) * args.width;
    const auto bit = static_cast<std::int32_t>(1U << row % kTraceWordRows);
    Lanes bits = {};
    const auto step = [&](std::int64_t column, T* sums) EDGEWISE_INLINE_LAMBDA {
      V grad = load<N>(grads + column);
      flaws |= bits_unless_finite<T, N>(grad);
      if (factors) grad *= load<N>(factors + column);
      if constexpr (C == Curve::elu) {
        grad *= load<N>(static_cast<const T*>(args.trace) + traced + column);
      } else if constexpr (C != Curve::straight) {
        const auto words = load_raw<Vector<std::int32_t, N>>(
            static_cast<const std::int32_t*>(args.trace) + traced + column);
        const auto is_clear = convert<LaneInt<T>, N>((words & bit) == 0);
        if constexpr (C == Curve::relu) grad = is_clear ? V{} : grad * args.slope;
        if constexpr (C == Curve::leaky_relu) grad = is_clear ? grad * args.slope : grad;
      }
      bits |= bit_cast<Lanes>(grad);
      store<N>(sums, load<N>(sums) + grad);
      if (!out) return;
      args.bypasses_cache ? stream_raw(out + column, grad) : store<N>(out + column, grad);
    };
    // The last vector has sums of its own, past the end of the others.
    for (std::int64_t column = 0; column < args.width - N; column += N) {
      step(column, args.column_sums + column);
    }
    step(args.width - N, args.column_sums + (args.width + N - 1) / N * N);
    args.live[row] = has_any<T, N>(bits + bits) ? 1 : 0;
  }
  T* const last = args.column_sums + (args.width + N - 1) / N * N;
  store<N>(args.column_sums + args.width - N, load<N>(last));
  return !has_any<T, N>(flaws + flaws);
}

/// Calls body.operator()<N, C>(). Rows narrower than a vector go one element at a time.
template <typename T, typename Body>
EDGEWISE_INLINE bool with_curve(const TailArgs<T>& args, const Body& body) {
  const auto with_width = [&]<Curve C>() {
    return args.width < kLanes<T> ? body.template operator()<1, C>()
                                  : body.template operator()<kLanes<T>, C>();
  };
  if (args.curve == Curve::relu) return with_width.template operator()<Curve::relu>();
  if (args.curve == Curve::leaky_relu) return with_width.template operator()<Curve::leaky_relu>();
  if (args.curve == Curve::elu) return with_width.template operator()<Curve::elu>();
  return with_width.template operator()<Curve::straight>();
}

template <typename T>
bool tail(const TailArgs<T>& args) {
  return with_curve(args, [&]<int N, Curve C>() { return tail_rows<T, N, C>(args); });
}

template <typename T>
bool tail_gradient(const TailArgs<T>& args) {
  return with_curve(args, [&]<int N, Curve C>() { return tail_gradient_rows<T, N, C>(args); });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
