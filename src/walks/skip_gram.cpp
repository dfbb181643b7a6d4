// The backward pass is an SpMM: each pair is an edge in both directions, weighted by its gradient.
// Only the walks' entries are sorted, of which there are about half as many as edges.
#include "edgewise/skip_gram.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "graph/occurrences.h"
#include "ops/checks.h"
#include "ops/row_reduction.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kWalkScores = "walk_scores";

/// With an entry for each possible value. Both ways return the number of distinct ones.
std::int64_t number_by_marks(Indices index, std::int64_t bound, std::int64_t* distinct,
                             std::int64_t* places) {
  std::vector<std::int32_t> numbers(bound, -1);
  std::int32_t count = 0;
  index.visit([&](const auto* given) {
    for (std::int64_t i = 0, size = index.size(); i < size; ++i) {
      std::int32_t& number = numbers[given[i]];
      if (number < 0) distinct[number = count++] = given[i];
      places[i] = number;
    }
  });
  return count;
}

std::int64_t number_by_sorting(Indices index, std::int64_t* distinct, std::int64_t* places,
                               Executor& executor) {
  const Occurrences found(index, executor);
  const std::span<const std::int64_t> offsets = found.offsets();
  const std::int64_t* positions = found.positions();
  // Until it is numbered, each entry points to the first of its value.
  parallel_each(executor, found.count(), grain_for(4), [&](std::int64_t k) {
    for (std::int64_t i = offsets[k]; i < offsets[k + 1]; ++i) {
      places[positions[i]] = positions[offsets[k]];
    }
  });
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < index.size(); ++i) {
    if (places[i] == i) {
      distinct[places[i] = count++] = index[i];
    } else {
      places[i] = places[places[i]];
    }
  }
  return count;
}

template <typename Array>
void check_walks(const Input& table, Indices walks, const Array& scores, Executor& executor) {
  check_full_precision(kWalkScores, table.dtype);
  check_array(kWalkScores, "table", table, {table.dtype, table.rows, table.width});
  check_array(kWalkScores, "scores", scores, {table.dtype, scores.rows, scores.width});
  require(walks.size() == scores.size() + scores.rows, kWalkScores, ": the walks have ",
          walks.size(), " entries, but the scores are ", scores.rows, " x ", scores.width);
  check_bounds(kWalkScores, "walks", walks, table.rows, executor);
}

void score_walks(const Input& table, Indices walks, Range range, const Output& scores) {
  constexpr std::int64_t kBlockPairs = 2048;
  const std::int64_t others = scores.width;
  const std::int64_t block = std::min(range.size(), ceil_div(kBlockPairs, others));
  const Buffer<std::int64_t> firsts(block * others);
  const Buffer<std::int64_t> laters(block * others);
  for (std::int64_t begin = range.begin; begin < range.end; begin += block) {
    const std::int64_t count = std::min(block, range.end - begin);
    walks.visit([&](const auto* nodes) {
      for (std::int64_t i = 0; i < count; ++i) {
        const auto* walk = nodes + (begin + i) * (others + 1);
        for (std::int64_t j = 0; j < others; ++j) {
          firsts[i * others + j] = walk[0];
          laters[i * others + j] = walk[j + 1];
        }
      }
    });
    cpu::kernels_for(table.dtype)
        .dot({count * others, laters.data(), firsts.data(), table.data, table.data, table.width,
              table.width, scores.at(begin), 1});
  }
}

/// Where the edges into each node begin. A walk's first entry gets `others`, and the rest one each.
std::vector<std::int64_t> edge_offsets(Indices walks, std::int64_t others,
                                       std::span<const std::int64_t> entry_offsets) {
  std::vector<std::int64_t> offsets(entry_offsets.size());
  for (std::int64_t first = 0; first < walks.size(); first += others + 1) {
    offsets[walks[first] + 1] += others - 1;
  }
  std::int64_t extra = 0;
  for (std::size_t node = 0; node < offsets.size(); ++node) {
    extra += offsets[node];
    offsets[node] = entry_offsets[node] + extra;
  }
  return offsets;
}

/// Writes the edges of the grouped entries in `range`. Empty `entries` stand for 0, 1, ...
template <typename T, typename Node, typename Source>
void list_edges(const Input& grad, const Node* walks, Indices entries, Range range, Source* sources,
                T* weights) {
  const std::int64_t others = grad.width;
  const T* grads = static_cast<const T*>(grad.data);
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    const std::int64_t entry = entries.size() == 0 ? i : entries[i];
    const std::int64_t walk = entry / (others + 1);
    const std::int64_t first = walk * (others + 1);
    if (entry != first) {
      *sources++ = static_cast<Source>(walks[first]);
      *weights++ = grads[entry - walk - 1];
      continue;
    }
    for (std::int64_t j = 0; j < others; ++j) {
      *sources++ = static_cast<Source>(walks[first + 1 + j]);
      *weights++ = grads[walk * others + j];
    }
  }
}

template <typename T>
void sum_partners(const Input& grad, const Input& table, Indices walks, const Output& out,
                  Executor& executor) {
  const Grouping entries = group_by_key(kWalkScores, walks, table.rows, std::nullopt, executor);
  const std::vector<std::int64_t> offsets = edge_offsets(walks, grad.width, entries.offset_span());
  const IndexArray sources(offsets.back(), needs_wide_index(table.rows));
  const Buffer<T> weights(offsets.back());
  const std::int64_t grain = grain_for_rows(table.rows, walks.size(), 4);
  parallel_for(executor, table.rows, grain, [&](std::int64_t begin, std::int64_t end) {
    walks.visit([&](const auto* nodes) {
      sources.visit([&](auto* all) {
        list_edges(grad, nodes, entries.items.view(),
                   {entries.offsets[begin], entries.offsets[end]}, all + offsets[begin],
                   weights.data() + offsets[begin]);
      });
    });
  });
  const SortedWeights sorted = {weights.data(), table.dtype, weights.size(), table.width};
  reduce_rows({offsets, Reduce::sum, out}, RowMessages(table, sources.view(), sorted), executor);
}

}  // namespace

void distinct_values(Indices index, std::int64_t bound, const Result& values, std::int64_t* places,
                     Executor& executor) {
  // Sorting an entry costs about as much as clearing this many marks.
  constexpr std::int64_t kMarksForEntry = 32;
  require(bound >= 0, "distinct_values: bound is ", bound, ", but it must not be negative");
  check_bounds("distinct_values", "index", index, bound, executor);
  const Buffer<std::int64_t> distinct(std::min(bound, index.size()));
  const std::int64_t count = bound <= kMarksForEntry * index.size() && !needs_wide_index(bound)
                                 ? number_by_marks(index, bound, distinct.data(), places)
                                 : number_by_sorting(index, distinct.data(), places, executor);
  std::copy_n(distinct.data(), count, values.allocate(count));
}

void walk_scores(Input table, Indices walks, Output scores, Executor& executor) {
  check_walks(table, walks, scores, executor);
  if (scores.size() == 0) return;
  if (table.width == 0) {
    std::memset(scores.data, 0, scores.rows * scores.row_bytes());
    return;
  }
  parallel_for(executor, scores.rows, grain_for(scores.width * (4 + table.width / 2)),
               [&](std::int64_t begin, std::int64_t end) {
                 score_walks(table, walks, {begin, end}, scores);
               });
}

void walk_scores_backward(Input grad, Input table, Indices walks, Output grad_table,
                          Executor& executor) {
  check_walks(table, walks, grad, executor);
  check_array(kWalkScores, "grad_table", grad_table, like(table, table.rows));
  if (grad_table.size() == 0) return;
  if (grad.size() == 0) {
    std::memset(grad_table.data, 0, grad_table.rows * grad_table.row_bytes());
    return;
  }
  with_float(kWalkScores, table.dtype,
             [&]<typename T>(T) { sum_partners<T>(grad, table, walks, grad_table, executor); });
}

}  // namespace edgewise
