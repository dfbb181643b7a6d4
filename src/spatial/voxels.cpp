#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"
#include "spatial/clouds.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "voxel_grid";
constexpr double kMostIds = 0x1p63 - 0x1p20;
constexpr int kDoubleBits = std::numeric_limits<double>::digits;

/// To the nearest number of that many significant bits, with ties to even.
double rounded(double value, int bits) {
  if (bits == kDoubleBits) return value;
  const std::uint64_t unit = std::uint64_t{1} << (kDoubleBits - bits);
  const auto pattern = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t half = unit / 2 - ((pattern & unit) == 0 ? 1 : 0);
  return std::bit_cast<double>((pattern + half) & ~(unit - 1));
}

struct Axis {
  double start;
  double size;
  int difference_bits;
  int quotient_bits;
  double first_cell = 0;
  std::int64_t stride = 0;

  double cell_of(double value) const {
    return std::floor(rounded(rounded(value - start, difference_bits) / size, quotient_bits));
  }
};

void check_entries(std::string_view name, std::span<const double> values, std::int64_t dims) {
  require(std::ssize(values) == dims, kOp, ": ", name, " has ", values.size(),
          " entries, but pos has ", dims, " coordinates");
  for (const double value : values) {
    require(std::isfinite(value), kOp, ": ", name, " holds ", value, ", but it must be finite");
  }
}

}  // namespace

void voxel_ids(const Points& points, const Grid& grid, std::int64_t* ids, Executor& executor) {
  const Clouds all = read_clouds(kOp, "pos", {points.coordinates}, 1, executor);
  const std::int64_t count = all.points();
  const std::int64_t clouds = count_clouds(points, executor);
  if (points.batch) {
    require(points.batch->size() == count, kOp, ": pos has ", count, " points, but batch has ",
            points.batch->size(), " entries");
    check_bounds(kOp, "batch", *points.batch, clouds, executor);
  }
  check_entries("size", grid.size, all.dims);
  if (!grid.start.empty()) check_entries("start", grid.start, all.dims);
  if (!grid.end.empty()) check_entries("end", grid.end, all.dims);
  for (const double size : grid.size) {
    require(size > 0, kOp, ": size holds ", size, ", but it must be positive");
  }
  for (const int bits : {grid.difference_bits, grid.quotient_bits}) {
    require(bits >= 2 && bits <= kDoubleBits, kOp, ": a precision is ", bits,
            " bits, but it must be from 2 to ", kDoubleBits);
  }
  if (count == 0) return;

  std::vector<Axis> axes;
  std::int64_t cells = 1;
  for (std::int64_t dim = 0; dim < all.dims; ++dim) {
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (std::int64_t i = 0; i < count; ++i) {
      low = std::min(low, all.at(i)[dim]);
      high = std::max(high, all.at(i)[dim]);
    }
    Axis axis = {grid.start.empty() ? low : grid.start[dim], grid.size[dim], grid.difference_bits,
                 grid.quotient_bits};
    axis.first_cell = std::min(0.0, axis.cell_of(low));
    axis.stride = cells;
    const double last_cell = axis.cell_of(grid.end.empty() ? high : std::max(high, grid.end[dim]));
    const double along = last_cell - axis.first_cell + 1;
    require(along < 0x1p53 &&
                along * static_cast<double>(cells) * static_cast<double>(clouds) < kMostIds,
            kOp, ": the grid has too many cells to number; choose a larger size");
    cells *= static_cast<std::int64_t>(along);
    axes.push_back(axis);
  }
  parallel_for(executor, count, grain_for(8 * all.dims), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      std::int64_t id = points.batch ? (*points.batch)[i] * cells : 0;
      const double* value = all.at(i);
      for (const Axis& axis : axes) {
        id += static_cast<std::int64_t>(axis.cell_of(*value++) - axis.first_cell) * axis.stride;
      }
      ids[i] = id;
    }
  });
}

}  // namespace edgewise
