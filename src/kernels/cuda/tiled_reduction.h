// The passes of a reduction: without a plan, find each run's first row; reduce the tiles; finish
// the rest.
#pragma once

#include <bit>
#include <cstdlib>

#include "kernels/cuda/sources.h"
#include "kernels/cuda/tile_table.h"
#include "kernels/cuda/tiles.h"

namespace edgewise::cuda {

inline TileShape choose_shape(std::int64_t edges, std::int64_t rows, std::int64_t width) {
  constexpr std::int64_t kManyEdges = 1 << 19;
  constexpr std::int64_t kLongRow = 24;
  const auto size = std::bit_width(static_cast<unsigned>(std::clamp<std::int64_t>(width, 1, 128)));
  const int steps = kTileTable[edges >= kManyEdges][edges >= kLongRow * rows][size - 1];
  // Long runs would leave a small graph with few blocks, and the check at first use with one.
  const std::int64_t most = std::max<std::int64_t>(edges / 1024, 4);
  return {steps < 0, static_cast<int>(std::min<std::int64_t>(std::abs(steps), most))};
}

template <typename Fold>
Tiling<Fold> lay_out(const Segments& segments, std::int64_t width, TileShape shape, int pack) {
  constexpr int kMostLanes = 64;
  if (shape.steps < 1 || shape.steps > 1024) {
    throw std::invalid_argument("edgewise: a tile must have from 1 to 1,024 steps");
  }
  const auto slabs = static_cast<int>(parts(width / pack, shape.is_parallel ? kWarp : kMostLanes));
  const int lanes =
      shape.is_parallel ? lanes_for(width) : static_cast<int>(parts(width / pack, slabs));
  const int runs = kThreads / (shape.is_parallel ? kWarp : lanes);
  const int run_length = shape.steps * (shape.is_parallel ? kWarp / lanes : 1);
  return {segments.ptr, segments.rows, width, segments.edges, segments.owners,
          lanes,        slabs,         runs,  run_length};
}

/// It also checks `ptr`, which the later passes then trust.
template <typename Fold>
void find_first_rows(const Context& context, const Tiling<Fold>& tiling, std::int64_t runs) {
  for_each_row(context, std::max(runs, tiling.rows) + 1, 1, [=] __device__(std::int64_t i, int) {
    if (i <= tiling.rows) check_boundary(tiling.ptr, tiling.rows, tiling.edges, i);
    if (i > runs) return;
    const std::int64_t edge = max(i * tiling.run_length, tiling.ptr[0]);
    tiling.first_rows[i] = find_row(tiling.ptr, 0, tiling.rows - 1, edge);
  });
}

/// Of the row that starts in `tile` and goes on to `last`. A hub's carries are loaded a few at a
/// time.
template <typename Fold>
__device__ Fold join_carries(const Tiling<Fold>& tiling, std::int64_t tile, std::int64_t last,
                             std::int64_t column) {
  Fold total = tiling.tails[tile * tiling.width + column];
#pragma unroll 8
  for (std::int64_t later = tile + 1; later <= last; ++later) {
    total.absorb(tiling.heads[later * tiling.width + column]);
  }
  return total;
}

/// Writes the rows that cross tiles, and the empty ones.
template <typename Fold, typename Out>
void finish_rows(const Context& context, const Tiling<Fold>& tiling, std::int64_t tiles,
                 const Out& sink) {
  // Most rows need nothing, so a row has few threads.
  constexpr std::int64_t kMostLanes = 8;
  const int lanes = lanes_for(std::min(tiling.width, kMostLanes));
  const std::int64_t carries = tiles * parts(tiling.width, lanes);
  for_each_row(context, carries + tiling.rows, lanes, [=] __device__(std::int64_t item, int lane) {
    if (item >= carries) {
      const std::int64_t row = item - carries;
      if (tiling.ptr[row] < tiling.ptr[row + 1]) return;
      for (std::int64_t column = lane; column < tiling.width; column += lanes) {
        sink.write(row, column, 0, empty_pack<Fold, 1>());
      }
      return;
    }
    const std::int64_t groups = carries / tiles;
    const std::int64_t tile = item / groups;
    const std::int64_t column = (item - tile * groups) * lanes + lane;
    const std::int64_t row = tiling.first_row_of((tile + 1) * tiling.runs);
    const std::int64_t begin = tiling.ptr[row];
    const std::int64_t end = tiling.ptr[row + 1];
    const std::int64_t length = tiling.tile_length();
    const std::int64_t boundary = (tile + 1) * length;
    const bool starts_here = boundary - length <= begin && begin < boundary;
    if (!starts_here || end <= boundary || column >= tiling.width) return;
    const Fold total = join_carries(tiling, tile, (end - 1) / length, column);
    sink.write(row, column, end - begin, Pack<Fold, 1>{total});
  });
}

/// `arrays` are all, beyond the messages' own, that `source` and `sink` take packs from or to.
template <typename Fold, typename Source, typename Out>
void fold_tiles(const Context& context, const Source& source, const Out& sink,
                std::initializer_list<const void*> arrays, TileShape shape = {}) {
  using T = typename Source::Element;
  const Segments& segments = source.segments;
  const Messages& messages = source.messages;
  if (segments.rows == 0 || messages.width == 0) return;
  if (shape.steps == 0) shape = choose_shape(segments.edges, segments.rows, messages.width);
  const std::int64_t columns = messages.width / messages.heads;
  const bool packs =
      !shape.is_parallel && fits_packs<T>(columns, {messages.x}) && fits_packs<T>(columns, arrays);
  auto tiling = lay_out<Fold>(segments, messages.width, shape, packs ? kPack : 1);
  const std::int64_t tiles = parts(segments.edges, tiling.tile_length());
  tiling.heads = context.workspace<Fold>(2 * tiles * messages.width);
  tiling.tails = tiling.heads + tiles * messages.width;
  if (segments.owners == nullptr) {
    tiling.first_rows = context.workspace<std::int64_t>(tiles * tiling.runs + 1);
    find_first_rows(context, tiling, tiles * tiling.runs);
  }
  const auto serial =
      packs ? reduce_serially<Fold, kPack, Source, Out> : reduce_serially<Fold, 1, Source, Out>;
  launch(context, shape.is_parallel ? reduce_in_parallel<Fold, Source, Out> : serial,
         tiles * tiling.slabs, tiling, source, sink);
  finish_rows(context, tiling, tiles, sink);
}

/// Writes each row's sum of the source's terms, in float32.
void sum_terms(const Context& context, const Paired& terms, float* out);
void sum_terms(const Context& context, const Joined& terms, float* out);

}  // namespace edgewise::cuda
