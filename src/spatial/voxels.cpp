#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"
#include "spatial/clouds.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "voxel_grid";
constexpr double kMostIds = 0x1p63 - 0x1p20;
constexpr std::int64_t kBlock = 256;
constexpr int kDoubleBits = std::numeric_limits<double>::digits;

/// To the nearest number of that many significant bits, with ties to even.
class Rounding {
 public:
  explicit Rounding(int bits)
      : dropped_(kDoubleBits - bits), lost_((std::uint64_t{1} << dropped_) - 1) {}

  double operator()(double value) const {
    const auto pattern = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t odd = (pattern >> dropped_) & lost_ & 1;
    return std::bit_cast<double>((pattern + lost_ / 2 + odd) & ~lost_);
  }

 private:
  int dropped_;
  std::uint64_t lost_;
};

struct Axis {
  double start;
  double size;
  Rounding difference;
  Rounding quotient;
  std::int64_t first_cell = 0;
  std::int64_t stride = 0;

  double place_of(double value) const { return quotient(difference(value - start) / size); }
};

/// For a value that is known to fit. Without SSE4, std::floor takes several times as long.
std::int64_t floor_of(double value) {
  const auto truncated = static_cast<std::int64_t>(value);
  return truncated - (static_cast<double>(truncated) > value ? 1 : 0);
}

/// Adds one axis's part to a block of ids. The first loop stands apart so that it vectorises.
void add_cells(const Axis axis, const double* values, std::int64_t step, std::int64_t count,
               std::int64_t* ids) {
  double places[kBlock];
  for (std::int64_t i = 0; i < count; ++i) places[i] = axis.place_of(values[i * step]);
  for (std::int64_t i = 0; i < count; ++i) {
    ids[i] += (floor_of(places[i]) - axis.first_cell) * axis.stride;
  }
}

/// The least and the greatest coordinate. Points go in fours, so that fewer steps wait for another.
std::pair<double, double> extent_along(const Clouds& all, std::int64_t dim) {
  const std::int64_t last = all.points() - 1;
  const auto at = [&](std::int64_t i) { return all.at(i)[dim]; };
  double low = at(last);
  double high = low;
  const auto widen = [&](double a, double b, double c, double d) {
    low = std::min(low, std::min(std::min(a, b), std::min(c, d)));
    high = std::max(high, std::max(std::max(a, b), std::max(c, d)));
  };
  std::int64_t i = 0;
  for (; i + 4 <= last; i += 4) widen(at(i), at(i + 1), at(i + 2), at(i + 3));
  for (; i < last; ++i) widen(at(i), low, low, low);
  return {low, high};
}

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
    const auto [low, high] = extent_along(all, dim);
    Axis axis = {grid.start.empty() ? low : grid.start[dim], grid.size[dim],
                 Rounding(grid.difference_bits), Rounding(grid.quotient_bits)};
    const double first_cell = std::min(0.0, std::floor(axis.place_of(low)));
    const double last = grid.end.empty() ? high : std::max(high, grid.end[dim]);
    const double along = std::floor(axis.place_of(last)) - first_cell + 1;
    require(first_cell > -kMostIds && along < 0x1p53 &&
                along * static_cast<double>(cells) * static_cast<double>(clouds) < kMostIds,
            kOp, ": the grid has too many cells to number; choose a larger size");
    axis.first_cell = static_cast<std::int64_t>(first_cell);
    axis.stride = cells;
    cells *= static_cast<std::int64_t>(along);
    axes.push_back(axis);
  }
  parallel_for(executor, count, grain_for(8 * all.dims), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i)
      ids[i] = points.batch ? (*points.batch)[i] * cells : 0;
    for (std::int64_t first = begin; first < end; first += kBlock) {
      const std::int64_t length = std::min(kBlock, end - first);
      for (std::int64_t dim = 0; dim < all.dims; ++dim) {
        add_cells(axes[dim], all.at(first) + dim, all.dims, length, ids + first);
      }
    }
  });
}

}  // namespace edgewise
