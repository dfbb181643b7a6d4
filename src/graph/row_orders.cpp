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

constexpr int kRounds = 5;
constexpr std::int64_t kSampledSources = 24;
/// The share of edges that must come closer for a second copy of them to be worth keeping.
constexpr double kMinGain = 0.3;

/// About as many wide rows as a core's own cache holds.
std::int64_t max_community() { return second_level_cache_bytes() / (4 * kCacheLine); }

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
  const std::int64_t largest = max_community();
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
        if (++votes[label] > most && (sizes[label] < largest || label == labels[row])) {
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

/// How many of these rows' sampled sources, `but` apart, are repeats.
std::int64_t count_shared_sources(std::span<const std::int64_t> offsets,
                                  const std::int32_t* sources, const RowList& rows,
                                  std::int64_t but) {
  RowList found;
  for (const std::int32_t row : rows) {
    for_each_sampled(offsets, sources, row, [&](std::int32_t source) {
      if (source != but) found.push_back(source);
    });
  }
  std::ranges::sort(found);
  return std::ssize(std::ranges::unique(found));
}

/// In a community, the sources of a row share more sources of their own than do nodes from all
/// over. Seeing that they do not takes a sample, where the search would take several SpMMs.
bool plainly_lacks_communities(std::span<const std::int64_t> offsets, const std::int32_t* sources) {
  constexpr std::int64_t kRows = 128;
  constexpr std::int64_t kLeastEvidence = 32;
  const std::int64_t rows = std::ssize(offsets) - 1;
  std::int64_t among_neighbours = 0;
  std::int64_t among_strangers = 0;
  std::uint64_t draw = 0;
  for (std::int64_t row = 0; row < rows; row += rows / kRows + 1) {
    RowList neighbours;
    RowList strangers;
    for_each_sampled(offsets, sources, row, [&](std::int32_t source) {
      neighbours.push_back(source);
      draw += 0x9e3779b97f4a7c15U;
      strangers.push_back(sources[(draw >> 1) % offsets.back()]);
    });
    among_neighbours += count_shared_sources(offsets, sources, neighbours, row);
    among_strangers += count_shared_sources(offsets, sources, strangers, row);
  }
  return among_strangers >= kLeastEvidence && 2 * among_neighbours < 3 * among_strangers;
}

/// A counting sort, in which the few long rows all count as one length.
void sort_by_length(const std::int64_t* offsets, Range rows, std::int32_t* out) {
  constexpr std::int64_t kLongRow = 255;
  const auto length_of = [=](std::int64_t row) {
    return std::min(kLongRow, offsets[row + 1] - offsets[row]);
  };
  std::array<std::int32_t, kLongRow + 1> places = {};
  for (std::int64_t row = rows.begin; row < rows.end; ++row) ++places[length_of(row)];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), 0);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    out[places[length_of(row)]++] = static_cast<std::int32_t>(row);
  }
}

}  // namespace

RowList order_by_degree(std::span<const std::int64_t> offsets, Executor& executor) {
  RowList rows(offsets.size() - 1);
  const std::int64_t length = first_level_cache_bytes() / kCacheLine;
  parallel_each(executor, ceil_div(std::ssize(rows), length), grain_for(4 * length),
                [&](std::int64_t window) {
                  const Range range = nth_piece(window, length, std::ssize(rows));
                  sort_by_length(offsets.data(), range, &rows[range.begin]);
                });
  return rows;
}

RowList order_by_community(std::span<const std::int64_t> offsets, const std::int32_t* sources) {
  if (plainly_lacks_communities(offsets, sources)) return {};
  const RowList labels = propagate_labels(offsets, sources);
  const std::int64_t reach = max_community() / 2;
  std::int64_t closer = 0;
  for (std::int64_t row = 0; row < std::ssize(labels); ++row) {
    for (std::int64_t edge = offsets[row]; edge < offsets[row + 1]; ++edge) {
      closer += labels[sources[edge]] == labels[row];
      closer -= std::abs(sources[edge] - row) < reach;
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
