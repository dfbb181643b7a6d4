// Moving between accumulated and stored rows.
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/kernels.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

template <typename V, typename A>
EDGEWISE_INLINE V divide(V total, A count) {
  const V quotient = total / count;
  if constexpr (std::is_integral_v<A>) return quotient * count > total ? quotient - 1 : quotient;
  return quotient;
}

template <typename T, int N>
void finish_rows(const FinishArgs args) {  // A copy, which no store can alias.
  using A = Accumulator<T>;
  const T* self = static_cast<const T*>(args.self);
  const T* addend = static_cast<const T*>(args.addend);
  const T* bias = static_cast<const T*>(args.bias);
  for (std::int64_t row = 0; row < args.rows; ++row) {
    const A* totals = static_cast<const A*>(args.totals) + row * args.totals_stride;
    const std::int64_t place = args.out_rows ? args.out_rows[row] : row;
    const std::int64_t start = place * args.stride;
    T* out = static_cast<T*>(args.out) + start;
    const std::int64_t count = args.offsets ? args.offsets[row + 1] - args.offsets[row] : 0;
    const auto divisor = static_cast<A>(count > 0 ? count : 1);
    const A scale = args.scale ? static_cast<const A*>(args.scale)[place] : A{1};
    const A self_scale = args.self_scale ? static_cast<const A*>(args.self_scale)[place] : A{0};
    for_each_vector<N>(args.width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      auto value = load<N>(totals + column);
      if (args.offsets) value = divide(value, divisor);
      value *= scale;
      if (self_scale != 0) value += self_scale * load<N>(self + start + column);
      if (addend) value += load<N>(addend + start + column);
      if (bias) value += load<N>(bias + column);
      if (args.bypass_cache) {
        stream_raw(out + column, narrow<N, T>(value));
      } else {
        store<N>(out + column, value);
      }
    });
  }
}

template <typename T>
void finish(const FinishArgs& args) {
  with_lanes<kLanes<T>>(args.width, [&]<int N>() { finish_rows<T, N>(args); });
}

template <typename T>
void widen(const void* stored, std::int64_t count, void* accumulated) {
  if (count == 0) return;
  with_lanes<kLanes<T>>(count, [=]<int N>() {
    for_each_vector<N>(count, [=](std::int64_t i) EDGEWISE_INLINE_LAMBDA {
      store<N>(static_cast<Accumulator<T>*>(accumulated) + i,
               load<N>(static_cast<const T*>(stored) + i));
    });
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
