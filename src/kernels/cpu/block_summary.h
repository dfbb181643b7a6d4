// Several statistics from one reading of memory. A run is walked twice while it is in the cache,
// since squares taken about anything but the mean would cancel.
#pragma once

#include "kernels/cpu/block_rows.h"
#include "kernels/cpu/rules.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// A NaN made the extreme NaN, so it attains it.
template <typename V>
EDGEWISE_INLINE V where_attained(V value, V extreme, V then) {
  return ((value == extreme) | (value != value)) != 0 ? then : V{};
}

template <typename T, int N>
void summarize_runs(std::int64_t width, const Runs runs, const Rows<T> rows, const Summary<T> out) {
  using V = Vector<T, N>;
  const std::int64_t ahead = lookahead<T>(width / 4);
  const V one = splat<N>(T{1});
  for (std::int64_t run = 0; run < runs.count; ++run) {
    const std::int64_t begin = runs.offsets[run];
    const std::int64_t end = runs.offsets[run + 1];
    for_each_vector<N>(width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      V sum = {};
      V min = begin < end ? load<N>(row_of(rows, begin) + column) : V{};
      V max = min;
      for (std::int64_t item = begin; item < end; ++item) {
        prefetch(row_of(rows, item + ahead) + column, 0);
        const V value = load<N>(row_of(rows, item) + column);
        sum += value;
        min = Rule<Combine::min>()(min, value);
        max = Rule<Combine::max>()(max, value);
      }
      const V mean = sum / static_cast<T>(begin < end ? end - begin : 1);
      V squares = {};
      V min_ties = {};
      V max_ties = {};
      for (std::int64_t item = begin; item < end; ++item) {
        const V value = load<N>(row_of(rows, item) + column);
        squares += (value - mean) * (value - mean);
        min_ties += where_attained(value, min, one);
        max_ties += where_attained(value, max, one);
      }
      const std::int64_t at = runs.out_rows[run] * width + column;
      store<N>(out.sum + at, sum);
      store<N>(out.squares + at, squares);
      store<N>(out.min + at, min);
      store<N>(out.max + at, max);
      store<N>(out.min_ties + at, min_ties);
      store<N>(out.max_ties + at, max_ties);
    });
  }
}

template <typename T>
void summarize(std::int64_t width, const Runs& runs, const Rows<T>& rows, const Summary<T>& out) {
  with_lanes<kLanes<T>>(width, [&]<int N>() { summarize_runs<T, N>(width, runs, rows, out); });
}

template <typename T, int N>
void sum_summary_gradients(std::int64_t width, const Runs runs, const Rows<T> own,
                           const std::int64_t* summaries, const SummaryGradients<T> given, T* out) {
  using V = Vector<T, N>;
  const std::int64_t ahead = lookahead<T>(width);
  for (std::int64_t run = 0; run < runs.count; ++run) {
    for_each_vector<N>(width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      V total = {};
      for (std::int64_t item = runs.offsets[run]; item < runs.offsets[run + 1]; ++item) {
        const V value = load<N>(row_of(own, item) + column);
        const auto read = [&](const T* matrix) EDGEWISE_INLINE_LAMBDA {
          prefetch(matrix + summaries[item + ahead] * width + column, 0);
          return load<N>(matrix + summaries[item] * width + column);
        };
        V gradient = given.sum ? read(given.sum) : V{};
        if (given.squares) gradient += 2 * read(given.squares) * (value - read(given.mean));
        if (given.min) gradient += where_attained(value, read(given.min), read(given.min_share));
        if (given.max) gradient += where_attained(value, read(given.max), read(given.max_share));
        total += gradient;
      }
      store<N>(out + runs.out_rows[run] * width + column, total);
    });
  }
}

template <typename T>
void summary_gradient(std::int64_t width, const Runs& runs, const Rows<T>& own,
                      const std::int64_t* summaries, const SummaryGradients<T>& gradients, T* out) {
  with_lanes<kLanes<T>>(width, [&]<int N>() {
    sum_summary_gradients<T, N>(width, runs, own, summaries, gradients, out);
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
