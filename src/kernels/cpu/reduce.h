// The pull kernels. A tile of columns stays in registers while a row's edges are walked, and source
// rows are prefetched across row ends, so that a mispredicted end leaves memory busy.
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/tile.h"
#include "runtime/memory.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// Vectors per tile. The rarer reductions get fewer, for their extra registers and compile time.
template <Combine C>
constexpr int kTileVectors =
    C == Combine::sum || C == Combine::weighted_sum || C == Combine::min || C == Combine::max ? 8
                                                                                              : 4;

/// Asks for the entries some way past `edge` in a manner that keeps them out of the outer caches.
template <typename Entry>
EDGEWISE_INLINE void prefetch_passing(const Entry* list, std::int64_t edge) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(list) +
                                 (edge + 4 * std::int64_t{kMaxLookahead}) * sizeof(Entry);
  // NOLINTBEGIN(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 0);
  __builtin_prefetch(reinterpret_cast<const void*>(address + kLineBytes), 0, 0);
  // NOLINTEND(performance-no-int-to-ptr)
}

/// With `Repeats`, each row is a whole number of tiles, taken in turn.
template <typename T, Combine C, int N, int Count, bool Repeats = false>
void reduce_tile(const ReduceArgs& given) {
  const ReduceArgs args = given;  // A copy, which no store can alias.
  using A = Accumulator<T>;
  using V = Vector<A, N>;
  using Position = LaneInt<A>;
  constexpr Rule<C> kRule;
  constexpr int kBytes = sizeof(T) * N * Count;
  constexpr int kLines = (kBytes + kLineBytes - 1) / kLineBytes;
  constexpr int kLinesInFlight = 64;
  constexpr int kFarAhead = kLines == 1 ? kMaxLookahead : kLinesInFlight / kLines;
  constexpr int kNearAhead = kFarAhead < 20 ? kFarAhead : 20;
  // For a sum of rows of one line, even a predicted branch at each edge counts.
  constexpr bool kHasPlainLoop =
      kBytes == kLineBytes && (C == Combine::sum || C == Combine::weighted_sum);

  const A* weights = static_cast<const A*>(args.weights);
  const std::int32_t* sources = args.sources;
  const std::int32_t* out_rows = args.out_rows;
  const std::int64_t* offsets = args.offsets;
  const std::int64_t first = offsets[0];
  const std::int64_t stride = args.x_stride * std::int64_t{sizeof(T)};
  const std::int64_t rows = args.rows;
  const std::int64_t width = Repeats ? N * Count : args.width;
  const std::int64_t last_column = Repeats ? args.width - width : 0;
  // Rows that come from a cache arrive sooner.
  const bool is_near =
      args.x_size > 0 && args.x_size * std::int64_t{sizeof(T)} <= last_level_cache_bytes() / 4;
  const int rows_ahead = is_near ? kNearAhead : kFarAhead;
  // Beside short rows the lists are a large part of what is read, and would push rows out.
  const bool spares_cache = kLines <= 2 && args.x_size > 0 && !is_near;
  const std::int32_t* upcoming = sources + (Repeats ? rows_ahead * 3 / 4 : rows_ahead);
  // Rows that do not start on a line reach into one more.
  const bool straddles = (reinterpret_cast<std::uintptr_t>(args.x) | stride) % kLineBytes != 0;

  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t begin = offsets[row] - first;
    const std::int64_t end = offsets[row + 1] - first;
    A* const out = static_cast<A*>(args.out) + (out_rows ? out_rows[row] : row) * args.out_stride;
    const A start = begin == end ? A{kRule.kEmpty} : kRule.template identity<A>();
    if (spares_cache) {
      prefetch_passing(sources, begin);
      if (kRule.kWeighted) prefetch_passing(weights, begin);
    }
    for (std::int64_t tile = 0; tile <= last_column; tile += std::int64_t{N} * Count) {
      const char* x = static_cast<const char*>(args.x) + tile * sizeof(T);
      V totals[Count];
      [[maybe_unused]] Vector<Position, N> winners[Count];
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) {
        totals[i] = splat<N>(start);
        winners[i] = splat<N>(static_cast<Position>(begin));
      }
      const auto take = [&](std::int64_t edge, bool reaches_further) EDGEWISE_INLINE_LAMBDA {
        const std::int64_t ahead = upcoming[edge] * stride;
        EDGEWISE_UNROLL
        for (int line = 0; line < kLines; ++line)
          prefetch(x, ahead + std::int64_t{line} * kLineBytes);
        if (reaches_further) prefetch(x, ahead + width * std::int64_t{sizeof(T)} - 1);
        const T* source = reinterpret_cast<const T*>(x + sources[edge] * stride);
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
      };
      if (kHasPlainLoop && !straddles) {
        for (std::int64_t edge = begin; edge < end; ++edge) take(edge, false);
      } else {
        const bool reaches_further = kHasPlainLoop || (kBytes >= kLineBytes && straddles);
        for (std::int64_t edge = begin; edge < end; ++edge) take(edge, reaches_further);
      }
      const bool bypasses_cache = kBytes >= kLineBytes && args.bypass_cache;
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) {
        const std::int64_t column = tile + tile_column<N, Count>(i, width);
        if (bypasses_cache) {
          stream_raw(out + column, totals[i]);
        } else {
          store<N>(out + column, totals[i]);
        }
        if constexpr (kRule.kTracksWinner) {
          store<N>(args.winners + row * args.width + column, convert<std::int64_t, N>(winners[i]));
        }
      }
    }
  }
}

template <typename T>
int tile_width(Combine combine) {
  return with_combine(combine, []<Combine C>() { return kTileVectors<C> * kLanes<T>; });
}

template <typename T>
ReduceKernel choose_reduce(Combine combine, int width) {
  return with_combine(combine, [=]<Combine C>() -> ReduceKernel {
    if (width > kLanes<T> * kTileVectors<C>)
      return reduce_tile<T, C, kLanes<T>, kTileVectors<C>, true>;
    return with_tile<kLanes<T>, kTileVectors<C>>(
        width, []<int N, int Count>() -> ReduceKernel { return reduce_tile<T, C, N, Count>; });
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
