// Segment reduction over tiles of edges x columns, after GeoT (Yu et al., 2024).
//
// A block takes a tile of consecutive edges and cuts it into equal runs, whatever the rows'
// lengths. A row within one run is written at once. One that crosses runs is joined in shared
// memory, and one that crosses tiles is left as carries for a later pass. Every join goes in the
// edges' order.
#pragma once

#include "kernels/cuda/folds.h"

namespace edgewise::cuda {

/// For each multiprocessor. Aiming at more makes ptxas spill registers.
template <typename Fold, typename Source>
inline constexpr int kResidentBlocks = std::is_same_v<Fold, Sum> && Source::kFetchesOneRow ? 3 : 2;

template <typename Fold>
struct Tiling {
  const std::int64_t* ptr;
  std::int64_t rows;
  std::int64_t width;
  std::int64_t edges;
  const std::int32_t* owners;  ///< A plan's, which spare the search for each run's first row.
  int lanes;                   ///< Threads along the columns.
  int slabs;                   ///< Blocks along the columns.
  int runs;                    ///< In a tile.
  int run_length;
  std::int64_t* first_rows = nullptr;  ///< Otherwise, of each run and the one after the last.
  Fold* heads = nullptr;               ///< [tiles, width], of the row that enters each tile.
  Fold* tails = nullptr;               ///< Of the row that starts in it and leaves it.

  __device__ std::int64_t first_row_of(std::int64_t run) const {
    return owners == nullptr ? first_rows[run] : owners[min(run * run_length, edges - 1)];
  }
  __host__ __device__ std::int64_t tile_length() const {
    return static_cast<std::int64_t>(runs) * run_length;
  }
};

/// One thread's view of its run, for one pack of columns.
template <typename Fold, int V, typename Out>
class Run {
 public:
  using Totals = Pack<Fold, V>;

  __device__ Run(const Tiling<Fold>& tiling, const Out& sink, Totals* entering, int run, int lane)
      : tiling_(tiling), sink_(sink), entering_(entering + lane), run_(run) {
    tile_ = blockIdx.x / tiling.slabs;
    column = (static_cast<std::int64_t>(blockIdx.x % tiling.slabs) * tiling.lanes + lane) * V;
    if (run >= tiling.runs) return;
    const std::int64_t start = start_of(run);
    begin = max(start, tiling.ptr[0]);
    end = min(start + tiling.run_length, tiling.ptr[tiling.rows]);
    first_row = tiling.first_row_of(tile_ * tiling.runs + run);
    last_row = tiling.first_row_of(tile_ * tiling.runs + run + 1);
  }

  __device__ bool has_work() const { return begin < end && column < tiling_.width; }

  /// Takes the whole of this run's part of a row.
  __device__ void close(std::int64_t row, std::int64_t row_begin, std::int64_t row_end,
                        const Totals& totals) {
    if (row_begin < begin) {
      entering_[run_ * tiling_.lanes] = totals;
    } else if (row_end > end) {
      leaving_ = totals;
      leaving_row_ = row;
    } else {
      sink_.write(row, column, row_end - row_begin, totals);
    }
  }

  /// Every thread of the block must call this. One thread of each run and column `leads`.
  __device__ void join(bool leads) {
    __syncthreads();
    if (leaving_row_ >= 0) {
      const std::int64_t row_end = tiling_.ptr[leaving_row_ + 1];
      absorb_later_runs(leaving_, row_end);
      if (row_end > start_of(tiling_.runs)) {
        carry(leaving_, tiling_.tails);
      } else {
        sink_.write(leaving_row_, column, row_end - tiling_.ptr[leaving_row_], leaving_);
      }
    }
    if (leads && run_ == 0 && has_work() && tiling_.ptr[first_row] < begin) {
      Totals totals = entering_[0];
      absorb_later_runs(totals, tiling_.ptr[first_row + 1]);
      carry(totals, tiling_.heads);
    }
  }

  std::int64_t column = 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t first_row = 0;
  std::int64_t last_row = 0;  ///< No edge's row is beyond it.

 private:
  __device__ std::int64_t start_of(int run) const {
    return (tile_ * tiling_.runs + run) * tiling_.run_length;
  }

  __device__ void absorb_later_runs(Totals& totals, std::int64_t row_end) const {
    for (int run = run_ + 1; run < tiling_.runs && start_of(run) < row_end; ++run) {
      for (int i = 0; i < V; ++i) totals.at[i].absorb(entering_[run * tiling_.lanes].at[i]);
    }
  }

  __device__ void carry(const Totals& totals, Fold* carries) const {
    for (int i = 0; i < V; ++i) carries[tile_ * tiling_.width + column + i] = totals.at[i];
  }

  const Tiling<Fold>& tiling_;
  const Out& sink_;
  Totals* entering_;
  int run_;
  std::int64_t tile_ = 0;
  Totals leaving_ = empty_pack<Fold, V>();
  std::int64_t leaving_row_ = -1;
};

/// Each thread walks a run, and its neighbours take the next columns.
template <typename Fold, int V, typename Source, typename Out>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<Fold, Source>)
    reduce_serially(const Tiling<Fold> tiling, const Source source, const Out sink) {
  constexpr int kInFlight = 4;
  __shared__ Pack<Fold, V> entering[kThreads];
  const int thread = static_cast<int>(threadIdx.x);
  Run<Fold, V, Out> run(tiling, sink, entering, thread / tiling.lanes, thread % tiling.lanes);
  if (run.has_work()) {
    const std::int64_t head = source.head_of(run.column);
    std::int64_t row = run.first_row;
    std::int64_t row_begin = tiling.ptr[row];
    std::int64_t row_end = tiling.ptr[row + 1];
    Pack<Fold, V> totals = empty_pack<Fold, V>();
    for (std::int64_t base = run.begin; base < run.end; base += kInFlight) {
      decltype(source.template fetch<V>(0, 0, 0)) fetched[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        fetched[k] = source.template fetch<V>(min(base + k, run.end - 1), run.column, head);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const std::int64_t edge = base + k;
        if (edge >= run.end) break;
        if (edge == row_end) {
          run.close(row, row_begin, row_end, totals);
          totals = empty_pack<Fold, V>();
          ++row;
          if (tiling.ptr[row + 1] == edge) row = find_row(tiling.ptr, row, run.last_row, edge);
          row_begin = edge;
          row_end = tiling.ptr[row + 1];
        }
        take(totals, source.term(fetched[k], row, run.column), edge);
      }
    }
    run.close(row, row_begin, row_end, totals);
  }
  run.join(true);
}

/// Each warp takes a run, several edges at a time, and joins them by a segmented scan.
template <typename Fold, typename Source, typename Out>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<Fold, Source>)
    reduce_in_parallel(const Tiling<Fold> tiling, const Source source, const Out sink) {
  __shared__ Pack<Fold, 1> entering[kThreads];
  const int place = static_cast<int>(threadIdx.x) % kWarp;
  const int lane = place % tiling.lanes;
  const int slot = place / tiling.lanes;
  const int slots = kWarp / tiling.lanes;
  Run<Fold, 1, Out> run(tiling, sink, entering, static_cast<int>(threadIdx.x) / kWarp, lane);
  const std::int64_t head = source.head_of(run.column);
  Fold carried = Fold::none();
  std::int64_t row = run.first_row;
  for (std::int64_t base = run.begin; base < run.end; base += slots) {
    const std::int64_t edge = base + slot;
    const bool is_active = edge < run.end && run.column < tiling.width;
    Fold total = Fold::none();
    std::int64_t row_begin = edge;
    if (is_active) {
      const auto fetched = source.template fetch<1>(edge, run.column, head);
      row = tiling.owners != nullptr ? tiling.owners[edge]
                                     : find_row(tiling.ptr, row, run.last_row, edge);
      row_begin = tiling.ptr[row];
      Pack<Fold, 1> first = {total};
      take(first, source.term(fetched, row, run.column), edge);
      total = first.at[0];
    }
    if (slot == 0 && base > run.begin && row_begin < base) {
      carried.absorb(total);
      total = carried;
    }
    for (int distance = 1; distance < slots; distance *= 2) {
      Fold earlier = total.of_lane(max(place - distance * tiling.lanes, 0));
      if (slot < distance || edge - distance < row_begin) continue;
      earlier.absorb(total);
      total = earlier;
    }
    carried = total.of_lane(kWarp - tiling.lanes + lane);
    if (!is_active) continue;
    const std::int64_t row_end = tiling.ptr[row + 1];
    if (edge + 1 == min(row_end, run.end)) run.close(row, row_begin, row_end, {total});
  }
  run.join(slot == 0);
}

}  // namespace edgewise::cuda
