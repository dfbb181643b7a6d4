// Gathering a block's rows. Scales are read as the edges are walked, while the rows are on their
// way.
#pragma once

#include "kernels/cpu/combination_kernels.h"
#include "kernels/cpu/convert.h"
#include "kernels/cpu/tile.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// Each row in tiles of `Count` vectors, the last of which overlaps its neighbour.
template <typename T, int N, int Count>
[[gnu::noinline]] void sum_neighbour_tiles(const NeighbourSumArgs<T>& given) {
  const NeighbourSumArgs<T> args = given;  // A copy, which no store can alias.
  using V = Vector<T, N>;
  constexpr int kLinesAhead = 48;
  constexpr int kLines = (sizeof(T) * N * Count + kLineBytes - 1) / kLineBytes;
  const std::int64_t span = args.width < N * Count ? args.width : N * Count;
  const std::int64_t last_tile = args.width - span;
  const std::int64_t stride = args.width * std::int64_t{sizeof(T)};
  const bool straddles = (reinterpret_cast<std::uintptr_t>(args.x) | stride) % kLineBytes != 0;
  const std::int32_t* const upcoming = args.sources + kLinesAhead / kLines;
  const bool is_weighted = args.weights != nullptr || args.source_scale != nullptr;

  for (int row = 0; row < args.rows; ++row) {
    const std::int64_t begin = args.begins[row];
    const std::int64_t end = args.ends[row];
    for (std::int64_t tile = 0;; tile = tile + span < last_tile ? tile + span : last_tile) {
      const char* const x = reinterpret_cast<const char*>(args.x + tile);
      V totals[Count];
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) totals[i] = V{};
      const auto walk = [&](auto weight_of) EDGEWISE_INLINE_LAMBDA {
        for (std::int64_t edge = begin; edge < end; ++edge) {
          const std::int64_t ahead = upcoming[edge] * stride;
          EDGEWISE_UNROLL
          for (int line = 0; line < kLines; ++line) {
            prefetch(x, ahead + std::int64_t{line} * kLineBytes);
          }
          if (straddles) prefetch(x, ahead + span * std::int64_t{sizeof(T)} - 1);
          const T weight = weight_of(edge);
          const T* const source = reinterpret_cast<const T*>(x + args.sources[edge] * stride);
          EDGEWISE_UNROLL
          for (int i = 0; i < Count; ++i) {
            totals[i] += weight * load<N>(source + tile_column<N, Count>(i, span));
          }
        }
      };
      if (is_weighted) {
        walk([&](std::int64_t edge) EDGEWISE_INLINE_LAMBDA {
          if (args.source_scale == nullptr) return args.weights[edge];
          __builtin_prefetch(args.source_scale + upcoming[edge]);
          const T scale = args.source_scale[args.sources[edge]];
          return args.weights == nullptr ? scale : args.weights[edge] * scale;
        });
      } else {
        walk([](std::int64_t) EDGEWISE_INLINE_LAMBDA { return T{1}; });
      }
      T* const out = args.out + args.places[row] * args.out_stride + tile;
      const T factor = args.factors[row];
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) {
        store<N>(out + tile_column<N, Count>(i, span), totals[i] * factor);
      }
      if (tile == last_tile) break;
    }
  }
}

template <typename T>
void sum_neighbours(const NeighbourSumArgs<T>& args) {
  constexpr int kMost = sizeof(T) == 4 ? 8 : 2;
  const std::int64_t tiles = (args.width + kMost * kLanes<T> - 1) / (kMost * kLanes<T>);
  with_tile<kLanes<T>, kMost>(static_cast<int>((args.width + tiles - 1) / tiles),
                              [&]<int N, int Count>() { sum_neighbour_tiles<T, N, Count>(args); });
}

template <typename T>
void add_rows(const T* const* rows, int count, std::int64_t width, T* sums, std::int64_t stride,
              const std::int32_t* places) {
  constexpr int kN = kLanes<T>;
  for (int i = 0; i < count; ++i) {
    const T* const from = rows[i];
    T* const to = sums + places[i] * stride;
    if (width < kN) {
      for (std::int64_t column = 0; column < width; ++column) to[column] += from[column];
      continue;
    }
    // The last vector overlaps its neighbour, so it is read first.
    const auto last = load<kN>(to + width - kN) + load<kN>(from + width - kN);
    for (std::int64_t column = 0; column < width - kN; column += kN) {
      store<kN>(to + column, load<kN>(to + column) + load<kN>(from + column));
    }
    store<kN>(to + width - kN, last);
  }
}

template <typename T>
void copy_rows(const T* const* rows, int count, std::int64_t width, T* out, std::int64_t stride,
               const std::int32_t* places, bool bypasses_cache) {
  constexpr int kN = kLanes<T>;
  for (int i = 0; i < count; ++i) {
    const T* const from = rows[i];
    T* const to = out + places[i] * stride;
    if (width < kN) {
      for (std::int64_t column = 0; column < width; ++column) to[column] = from[column];
      continue;
    }
    for_each_vector<kN>(width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      const auto value = load<kN>(from + column);
      bypasses_cache ? stream_raw(to + column, value) : store<kN>(to + column, value);
    });
  }
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
