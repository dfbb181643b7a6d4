// The pull kernels. A tile of columns stays in registers while a row's edges are walked, and source
// rows are prefetched across row ends, so that a mispredicted end leaves memory busy.
#pragma once

#include "kernels/cpu/combine.h"
#include "kernels/cpu/convert.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// Vectors per tile. The rarer reductions get fewer, for their extra registers and compile time.
template <Combine C>
constexpr int kTileVectors =
    C == Combine::sum || C == Combine::weighted_sum || C == Combine::min || C == Combine::max ? 8
                                                                                              : 4;

template <typename T, Combine C, int N, int Count>
void reduce_tile(const ReduceArgs& args) {
  using A = Accumulator<T>;
  using V = Vector<A, N>;
  using Position = LaneInt<A>;
  constexpr Rule<C> kRule;
  constexpr int kBytes = N * Count * sizeof(T);
  constexpr int kLines = (kBytes + kLineBytes - 1) / kLineBytes;
  constexpr int kAhead = kMaxLookahead / kLines;

  const T* x = static_cast<const T*>(args.x);
  const A* weights = static_cast<const A*>(args.weights);
  const std::int32_t* sources = args.sources;
  const std::int64_t* offsets = args.offsets;
  const std::int64_t first = offsets[0];
  const std::int64_t stride = args.x_stride;
  const std::int64_t width = args.width;
  const std::int64_t rows = args.rows;
  const std::int64_t out_stride = args.out_stride;
  A* out = static_cast<A*>(args.out);
  // Rows that do not start on a line reach into one more.
  const bool straddles =
      (reinterpret_cast<std::uintptr_t>(x) | (stride * sizeof(T))) % kLineBytes != 0;

  std::int64_t edge = 0;
  for (std::int64_t row = 0; row < rows; ++row, out += out_stride) {
    const std::int64_t end = offsets[row + 1] - first;
    const A start = kRule.kExtreme && edge == end ? A{0} : kRule.template identity<A>();
    V totals[Count];
    [[maybe_unused]] Vector<Position, N> winners[Count];
    EDGEWISE_UNROLL
    for (int i = 0; i < Count; ++i) {
      totals[i] = splat<N>(start);
      winners[i] = splat<N>(static_cast<Position>(edge));
    }
    for (; edge < end; ++edge) {
      const std::int64_t ahead = sources[edge + kAhead] * stride * std::int64_t{sizeof(T)};
      EDGEWISE_UNROLL
      for (int line = 0; line < kLines; ++line) {
        prefetch(x, ahead + std::int64_t{line} * kLineBytes);
      }
      if (kBytes >= kLineBytes && straddles) prefetch(x, ahead + width * sizeof(T) - 1);
      const T* source = x + sources[edge] * stride;
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) {
        V value = load<N>(source + tile_column<N, Count>(i, width));
        if constexpr (kRule.kWeighted) value *= weights[edge];
        if constexpr (kRule.kTracksWinner) {
          const auto wins = kRule.beats(value, totals[i]);
          totals[i] = wins ? value : totals[i];
          winners[i] = wins ? splat<N>(static_cast<Position>(edge)) : winners[i];
        } else {
          totals[i] = kRule(totals[i], value);
        }
      }
    }
    EDGEWISE_UNROLL
    for (int i = 0; i < Count; ++i) {
      const std::int64_t column = tile_column<N, Count>(i, width);
      store<N>(out + column, totals[i]);
      if constexpr (kRule.kTracksWinner) {
        store<N>(args.winners + row * width + column, convert<std::int64_t, N>(winners[i]));
      }
    }
  }
}

/// Lanes run along the edges, and a row's end is a mask, so that most rows take no branch at all.
template <typename T, Combine C, int Width>
void reduce_narrow(const ReduceArgs& args) {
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
    store<Width>(out, kRule.kExtreme && left == 0 ? Vector<A, Width>{} : total);
  }
}

template <typename T>
int tile_width(Combine combine) {
  return with_combine(combine, []<Combine C>() { return kTileVectors<C> * kLanes<T>; });
}

template <typename T>
ReduceKernel choose_reduce(Combine combine, int width) {
  return with_combine(combine, [=]<Combine C>() {
    return with_tile<kLanes<T>, kTileVectors<C>>(
        width, []<int N, int Count>() -> ReduceKernel { return reduce_tile<T, C, N, Count>; });
  });
}

template <typename T>
ReduceKernel choose_reduce_narrow(Combine combine, int width) {
  return with_combine(combine, [=]<Combine C>() -> ReduceKernel {
    if constexpr (C == Combine::sum || C == Combine::min || C == Combine::max) {
      constexpr int kWidest = kLanes<T> < 4 ? kLanes<T> : 4;
      return with_lanes<kWidest>(width, [=]<int Width>() -> ReduceKernel {
        return width == Width ? reduce_narrow<T, C, Width> : nullptr;
      });
    } else {
      return nullptr;
    }
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
