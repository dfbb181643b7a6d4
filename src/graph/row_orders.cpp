// Communities come from label propagation: each node in turn joins the label most common among its
// sources. A few rounds over a sample of the edges are enough for locality, which is all that is
// asked of them.
#include "graph/row_orders.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::int64_t kDegreeWindow = 512;
constexpr int kRounds = 5;
constexpr std::int64_t kSampledSources = 24;
/// About as many wide rows as a core's own cache holds.
constexpr std::int32_t kMaxCommunity = 2048;
/// The share of edges that must come closer for a second copy of them to be worth keeping.
constexpr double kMinGain = 0.3;

RowList all_rows(std::span<const std::int64_t> offsets) {
  RowList rows(offsets.size() - 1);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

/// Calls body(source) for evenly spaced sources of `row`.
template <typename Body>
void for_each_sampled(std::span<const std::int64_t> offsets, const std::int32_t* sources,
                      std::int64_t row, const Body& body) {
  const std::int64_t step = (offsets[row + 1] - offsets[row]) / kSampledSources + 1;
  for (std::int64_t edge = offsets[row]; edge < offsets[row + 1]; edge += step) body(sources[edge]);
}

RowList propagate_labels(std::span<const std::int64_t> offsets, const std::int32_t* sources) {
  RowList labels = all_rows(offsets);
  RowList sizes(labels.size(), 1);
  std::vector<std::uint8_t> votes(labels.size());
  std::array<std::int32_t, kSampledSources> seen = {};
  for (int round = 0; round < kRounds; ++round) {
    for (std::int64_t row = 0; row < std::ssize(labels); ++row) {
      int count = 0;
      for_each_sampled(offsets, sources, row, [&](auto source) { seen[count++] = labels[source]; });
      std::int32_t best = labels[row];
      int most = 0;
      for (const std::int32_t label : std::span(seen.data(), count)) {
        if (++votes[label] > most && (sizes[label] < kMaxCommunity || label == labels[row])) {
          most = votes[label];
          best = label;
        }
      }
      for (const std::int32_t label : std::span(seen.data(), count)) votes[label] = 0;
      --sizes[labels[row]];
      ++sizes[labels[row] = best];
    }
  }
  return labels;
}

}  // namespace

RowList order_by_degree(std::span<const std::int64_t> offsets, Executor& executor) {
  RowList rows = all_rows(offsets);
  parallel_each(executor, ceil_div(std::ssize(rows), kDegreeWindow), [&](std::int64_t window) {
    const auto [begin, end] = nth_piece(window, kDegreeWindow, std::ssize(rows));
    std::stable_sort(
        rows.begin() + begin, rows.begin() + end, [&](std::int32_t left, std::int32_t right) {
          return offsets[left + 1] - offsets[left] < offsets[right + 1] - offsets[right];
        });
  });
  return rows;
}

RowList order_by_community(std::span<const std::int64_t> offsets, const std::int32_t* sources) {
  const RowList labels = propagate_labels(offsets, sources);
  std::int64_t closer = 0;
  for (std::int64_t row = 0; row < std::ssize(labels); ++row) {
    for (std::int64_t edge = offsets[row]; edge < offsets[row + 1]; ++edge) {
      closer += labels[sources[edge]] == labels[row];
      closer -= std::abs(sources[edge] - row) < kMaxCommunity / 2;
    }
  }
  if (static_cast<double>(closer) < kMinGain * static_cast<double>(offsets.back())) return {};
  RowList rows = all_rows(offsets);
  std::stable_sort(rows.begin(), rows.end(), [&](std::int32_t left, std::int32_t right) {
    return labels[left] < labels[right];
  });
  return rows;
}

Grouping reorder_rows(const RowList& rows, std::span<const std::int64_t> offsets, Indices items,
                      Executor& executor) {
  const auto count = std::ssize(rows);
  Grouping moved{Buffer<std::int64_t>(count + 1), IndexArray(offsets.back(), false)};
  moved.offsets[0] = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    moved.offsets[i + 1] = moved.offsets[i] + offsets[rows[i] + 1] - offsets[rows[i]];
  }
  const auto* from = static_cast<const std::int32_t*>(items.data());
  moved.items.visit([&](auto* to) {
    parallel_each(executor, count, grain_for(32), [&](std::int64_t i) {
      const std::int64_t first = offsets[rows[i]];
      if (items.size() > 0) {
        std::copy(from + first, from + offsets[rows[i] + 1], to + moved.offsets[i]);
      } else {
        std::iota(to + moved.offsets[i], to + moved.offsets[i + 1],
                  static_cast<std::int32_t>(first));
      }
    });
  });
  return moved;
}

}  // namespace edgewise
