// Laying threads over rows, and finding an edge's row.
#pragma once

#include <algorithm>
#include <limits>

#include "kernels/cuda/platform.h"

namespace edgewise::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xffffffffU;

inline std::int64_t parts(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

/// The threads that share a row: a power of two, up to a warp.
inline int lanes_for(std::int64_t columns) {
  int lanes = 1;
  while (lanes < std::min<std::int64_t>(columns, kWarp)) lanes *= 2;
  return lanes;
}

template <typename Kernel, typename... Arguments>
void launch(const Context& context, Kernel kernel, std::int64_t blocks,
            const Arguments&... arguments) {
  if (blocks > std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("edgewise: the input is too large for one CUDA grid");
  }
  if (blocks > 0) start_kernel(context, kernel, blocks, kThreads, arguments...);
}

__device__ inline std::int64_t row_of_thread(int lanes) {
  return static_cast<std::int64_t>(blockIdx.x) * (kThreads / lanes) + threadIdx.x / lanes;
}

template <typename Body>
__global__ void visit_rows(std::int64_t rows, int lanes, Body body) {
  const std::int64_t row = row_of_thread(lanes);
  if (row < rows) body(row, static_cast<int>(threadIdx.x) % lanes);
}

/// Runs body(row, lane) on `lanes` threads for each row.
template <typename Body>
void for_each_row(const Context& context, std::int64_t rows, int lanes, const Body& body) {
  launch(context, visit_rows<Body>, parts(rows, kThreads / lanes), rows, lanes, body);
}

__device__ inline std::int64_t read(const Ids& ids, std::int64_t position) {
  if (ids.is_wide) return static_cast<const std::int64_t*>(ids.data)[position * ids.stride];
  return static_cast<const std::int32_t*>(ids.data)[position * ids.stride];
}

/// Gives -1 for a refused id.
__device__ inline std::int64_t read_checked(const Ids& ids, std::int64_t position) {
  const std::int64_t id = read(ids, position);
  if (id >= 0 && id < ids.bound) return id;
  refuse_index();
  return -1;
}

/// The last row in [low, high] that starts at or before `edge`, or else `low`.
__device__ inline std::int64_t find_row(const std::int64_t* ptr, std::int64_t low,
                                        std::int64_t high, std::int64_t edge) {
  while (low < high) {
    const std::int64_t middle = high - (high - low) / 2;
    if (ptr[middle] <= edge) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// The caller's number for the edge at this sorted position.
__device__ inline std::int64_t number_of(const Segments& segments, std::int64_t edge) {
  return segments.order == nullptr ? edge : segments.order[edge];
}

/// Gives -1 for an edge in no row.
__device__ inline std::int64_t end_of(const Ends& ends, std::int64_t edge) {
  if (ends.ptr == nullptr) return read_checked(ends.index, edge);
  const std::int64_t row = find_row(ends.ptr, 0, ends.index.bound, edge);
  return edge < ends.ptr[0] || row == ends.index.bound ? -1 : row;
}

__device__ inline void check_boundary(const std::int64_t* ptr, std::int64_t rows,
                                      std::int64_t edges, std::int64_t row) {
  if (ptr[row] < 0 || ptr[row] > (row < rows ? ptr[row + 1] : edges)) refuse_index();
}

}  // namespace edgewise::cuda
