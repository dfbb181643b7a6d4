// Adding rows into others, one after another, so that a row may be updated many times.
#pragma once

#include "kernels/cpu/row_updates.h"
#include "kernels/cpu/simd.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

template <typename T, int N>
void update_rows_with(const RowUpdateArgs args) {  // A copy, which no store can alias.
  using V = Vector<T, N>;
  constexpr std::int64_t kItem = sizeof(T);
  const std::int64_t last = args.width - N;
  const std::int64_t ahead = 1 + 32 * kLineBytes / (kLineBytes + args.width * kItem);
  for (std::int64_t i = 0; i < args.count; ++i) {
    const RowUpdate later = args.updates[i + ahead < args.count ? i + ahead : i];
    const T* x = static_cast<const T*>(args.x) + args.updates[i].from;
    T* out = static_cast<T*>(args.out) + args.updates[i].to;
    const auto factor = static_cast<T>(args.updates[i].factor);
    const auto updated = [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      prefetch(args.x, (later.from + column) * kItem);
      prefetch(args.out, (later.to + column) * kItem);
      return load_raw<V>(out + column) + factor * load_raw<V>(x + column);
    };
    // The last vector overlaps its neighbour, so it is read before that is written.
    const V end = updated(last);
    for (std::int64_t column = 0; column < last; column += N) {
      store_raw(out + column, updated(column));
    }
    store_raw(out + last, end);
  }
}

inline void update_rows(const RowUpdateArgs& args) {
  if (args.dtype == DType::float64) {
    with_lanes<kLanes<double>>(args.width, [&]<int N>() { update_rows_with<double, N>(args); });
  } else {
    with_lanes<kLanes<float>>(args.width, [&]<int N>() { update_rows_with<float, N>(args); });
  }
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
