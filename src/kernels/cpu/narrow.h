// The pull kernels for rows of up to eight columns. One such row is too little work to hide the
// latency of an addition, so several edges are in flight at once.
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/tile.h"
#include "runtime/memory.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// Lanes run along the edges, and a row's end is a mask, so that most rows take no branch at all.
template <typename T, Combine C, int Width>
void reduce_consecutive(const ReduceArgs& args) {
  using A = Accumulator<T>;
  constexpr int kN = kLanes<T>;
  constexpr int kCount = Width == 1 ? 4 : 8;
  constexpr int kStep = kN * kCount;
  constexpr Rule<C> kRule;
  const auto identity = splat<kN>(kRule.template identity<A>());
  const auto lanes = lane_numbers<LaneInt<A>, kN>();

  const T* x = static_cast<const T*>(args.x);
  const T* const limit = x + args.x_size;
  const std::int64_t* offsets = args.offsets;
  const std::int64_t rows = args.rows;
  const std::int64_t out_stride = args.out_stride;
  A* out = static_cast<A*>(args.out);
  T padded[kStep] = {};

  for (std::int64_t row = 0; row < rows; ++row, out += out_stride) {
    std::int64_t left = (offsets[row + 1] - offsets[row]) * Width;
    Vector<A, kN> totals[kCount];
    EDGEWISE_UNROLL
    for (int i = 0; i < kCount; ++i) totals[i] = identity;
    for (; left > kStep; left -= kStep, x += kStep) {
      EDGEWISE_UNROLL
      for (int i = 0; i < kCount; ++i) {
        totals[i] = kRule(totals[i], load<kN>(x + std::int64_t{i} * kN));
      }
    }
    const T* tail = x;
    if (limit - x < kStep) [[unlikely]] {
      for (std::int64_t i = 0; i < left; ++i) padded[i] = x[i];
      tail = padded;
    }
    x += left;
    EDGEWISE_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const auto inside = lanes + i * kN < static_cast<LaneInt<A>>(left);
      totals[i] = kRule(totals[i], inside ? load<kN>(tail + std::int64_t{i} * kN) : identity);
    }
    EDGEWISE_UNROLL
    for (int half = kCount / 2; half > 0; half /= 2) {
      EDGEWISE_UNROLL
      for (int i = 0; i < half; ++i) totals[i] = kRule(totals[i], totals[i + half]);
    }
    const auto total = fold<Width, A, kN>(totals[0], kRule);
    store<Width>(out, kRule.kExtreme && left == 0 ? splat<Width>(A{kRule.kEmpty}) : total);
  }
}

/// Four edges at a time, each into accumulators of its own.
template <typename T, Combine C, int N, int Count, bool Prefetches>
void interleave_edges(const ReduceArgs& args) {
  using A = Accumulator<T>;
  constexpr Rule<C> kRule;
  constexpr int kWays = 4;
  constexpr int kAhead = kMaxLookahead / 2;
  // The scalar min and max would branch, so they run in the first lane of a vector.
  constexpr int kHeld = N == 1 && kRule.kExtreme ? 16 / sizeof(A) : N;
  using V = Vector<A, kHeld>;

  const T* x = static_cast<const T*>(args.x);
  const A* weights = static_cast<const A*>(args.weights);
  const std::int32_t* sources = args.sources;
  const std::int32_t* out_rows = args.out_rows;
  const std::int64_t* offsets = args.offsets;
  const std::int64_t first = offsets[0];
  const std::int64_t width = Count == 1 ? N : args.width;
  const std::int64_t rows = args.rows;
  A* const out = static_cast<A*>(args.out);

  std::int64_t edge = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t end = offsets[row + 1] - first;
    A* const result = out + (out_rows ? out_rows[row] : row) * width;
    const A start = edge == end ? A{kRule.kEmpty} : kRule.template identity<A>();
    V totals[kWays][Count];
    EDGEWISE_UNROLL
    for (int i = 0; i < kWays * Count; ++i) totals[i / Count][i % Count] = splat<kHeld>(start);
    const auto take = [&](int way, std::int64_t at) EDGEWISE_INLINE_LAMBDA {
      if (Prefetches) prefetch(x, sources[at + kAhead] * width * std::int64_t{sizeof(T)});
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) {
        auto value = load<N>(x + sources[at] * width + tile_column<N, Count>(i, width));
        if constexpr (kRule.kWeighted) value *= weights[at];
        if constexpr (kHeld == N) {
          totals[way][i] = kRule(totals[way][i], value);
        } else {
          totals[way][i] = kRule(totals[way][i], splat<kHeld>(value));
        }
      }
    };
    for (; edge + kWays <= end; edge += kWays) {
      EDGEWISE_UNROLL
      for (int way = 0; way < kWays; ++way) take(way, edge + way);
    }
    EDGEWISE_UNROLL
    for (int way = 0; way < kWays - 1; ++way) {
      if (edge + way >= end) break;
      take(way, edge + way);
    }
    edge = end;
    EDGEWISE_UNROLL
    for (int i = 0; i < Count; ++i) {
      const V total = kRule(kRule(totals[0][i], totals[1][i]), kRule(totals[2][i], totals[3][i]));
      std::memcpy(result + tile_column<N, Count>(i, width), &total, N * sizeof(A));
    }
  }
}

/// Prefetching would cost a quarter more where the rows are in a core's own cache, or consecutive.
template <typename T, Combine C, int N, int Count>
void reduce_interleaved(const ReduceArgs& args) {
  if constexpr (!Rule<C>::kExtreme && std::is_floating_point_v<T>) {
    constexpr int kLast = kMaxLookahead - 1;
    const bool is_far = args.x_size * std::int64_t{sizeof(T)} > second_level_cache_bytes();
    if (is_far && args.sources[kLast] - args.sources[0] != kLast) {
      return interleave_edges<T, C, N, Count, true>(args);
    }
  }
  interleave_edges<T, C, N, Count, false>(args);
}

template <typename T>
ReduceKernel choose_reduce_narrow(Combine combine, int width, bool consecutive) {
  return with_combine(combine, [=]<Combine C>() -> ReduceKernel {
    constexpr bool kIsPlain = C == Combine::sum || C == Combine::min || C == Combine::max;
    constexpr int kWidest = kLanes<T> < 4 ? kLanes<T> : 4;
    if constexpr (kIsPlain) {
      if (consecutive && width <= kWidest && width != 3) {
        return with_lanes<kWidest>(
            width, []<int Width>() -> ReduceKernel { return reduce_consecutive<T, C, Width>; });
      }
    }
    if constexpr (kIsPlain || C == Combine::weighted_sum) {
      if (width <= 2 * kWidest) {
        return with_tile<kWidest, 2>(width, []<int N, int Count>() -> ReduceKernel {
          return reduce_interleaved<T, C, N, Count>;
        });
      }
    }
    return nullptr;
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
