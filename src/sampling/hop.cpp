#include "sampling/hop.h"

#include <algorithm>
#include <numeric>

#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::int64_t kNodesAhead = 16;
constexpr std::int64_t kRowsAhead = 6;
/// Picks whose cache lines are on their way at once. They must fit the first-level cache.
constexpr std::int64_t kPicksInFlight = 256;
/// In simple loop steps.
constexpr std::int64_t kMissCost = 16;

/// Fetches what a binary search reads first, which for a short row is all of it.
template <typename T>
void prefetch_for_search(const T* values, RowSpan row) {
  for (std::int64_t quarter = 0; quarter <= 4; ++quarter) {
    __builtin_prefetch(values + row.start + row.size * quarter / 4);
  }
}

void cut_at_deadlines(const Hop& hop, std::int64_t begin, std::int64_t end, RowSpan* spans) {
  const std::int64_t* times = hop.rows.times.data();
  for (std::int64_t i = begin; i < end; ++i) {
    if (i + kRowsAhead < end) prefetch_for_search(times, spans[i + kRowsAhead]);
    RowSpan& row = spans[i];
    row.size = hop.deadlines[hop.trees[i]].count_within(times + row.start, row.size,
                                                        hop.rows.has_float_times);
    if (hop.options.most_recent && hop.fanout >= 0 && row.size > hop.fanout) {
      row = {row.start + row.size - hop.fanout, hop.fanout};
    }
  }
}

/// Calls pick(node's number, its span, its count, its picks) where there is a choice to make.
template <typename Id, typename Pick>
void draw_range(const Hop& hop, const Arcs<Id> arcs, const RowSpan* spans,
                const std::int64_t* offsets, std::int64_t begin, std::int64_t end,
                std::int64_t* sources, std::int64_t* ids, const Pick& pick) {
  const std::int64_t fanout = hop.fanout;
  const bool always_draws = hop.options.replace && fanout >= 0;
  for (std::int64_t node = begin; node < end;) {
    const std::int64_t first = offsets[node];
    for (; node < end && offsets[node] - first < kPicksInFlight; ++node) {
      const RowSpan row = spans[node];
      std::int64_t* picks = ids + offsets[node];
      const std::int64_t count = offsets[node + 1] - offsets[node];
      if (always_draws ? count > 0 : count < row.size) {
        pick(node, row, fanout, picks);
        for (std::int64_t i = 0; i < fanout; ++i) __builtin_prefetch(arcs.at(picks[i]));
      } else {
        std::iota(picks, picks + count, row.start);
        __builtin_prefetch(arcs.at(row.start));
        __builtin_prefetch(arcs.at(row.start + count));
      }
    }
    const std::int64_t last = offsets[node];
    const bool by_place = hop.options.numbers_by_place;
    for (std::int64_t i = first; i < last; ++i) {
      sources[i] = arcs.source(ids[i]);
      if (!by_place) ids[i] = arcs.number(ids[i]);
    }
  }
}

/// Calls `draw` with the way to pick that the hop asks for.
template <typename Draw>
void with_method(const Hop& hop, const RowSpan* spans, std::int64_t end, const Draw& draw) {
  Picker picker(hop.rows.weights.data(), hop.rows.weight_sums.data());
  const std::uint64_t seed = hop.seed;
  const bool replace = hop.options.replace;
  const auto later = [&](std::int64_t node) { return spans[std::min(node + kRowsAhead, end - 1)]; };
  if (hop.lots != nullptr) {
    draw([&](std::int64_t node, RowSpan row, std::int64_t count, std::int64_t* picks) {
      prefetch_for_search(hop.lots, later(node));
      if (!replace) return picker.by_lots(row, count, hop.lots, seed, picks);
      for (std::int64_t i = 0; i < count; ++i) {
        picker.by_lots(row, 1, hop.lots, random_bits(seed, i), picks + i);
      }
    });
  } else if (hop.rows.has_weights) {
    draw([&](std::int64_t node, RowSpan row, std::int64_t count, std::int64_t* picks) {
      prefetch_for_search(hop.rows.weight_sums.data(), later(node));
      if (replace) return picker.weighted_with_repeats(row, count, RandomStream(seed, node), picks);
      picker.weighted(row, count, RandomStream(seed, node), picks);
    });
  } else if (replace) {
    draw([&](std::int64_t node, RowSpan row, std::int64_t count, std::int64_t* picks) {
      Picker::uniform_with_repeats(row, count, RandomStream(seed, node), picks);
    });
  } else {
    draw([&](std::int64_t node, RowSpan row, std::int64_t count, std::int64_t* picks) {
      picker.uniform(row, count, RandomStream(seed, node), picks);
    });
  }
}

}  // namespace

void find_rows(const Hop& hop, RowSpan* spans, std::int64_t* offsets, Executor& executor) {
  const std::int64_t* nodes = hop.nodes.data();
  const std::int64_t* starts = hop.rows.offsets.data();
  const std::int64_t count = std::ssize(hop.nodes);
  const std::int64_t grain = grain_for(hop.rows.has_times ? 4 * kMissCost : kMissCost / 4);
  parallel_for(executor, count, grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      __builtin_prefetch(starts + nodes[std::min(i + kNodesAhead, end - 1)]);
      spans[i] = {starts[nodes[i]], starts[nodes[i] + 1] - starts[nodes[i]]};
    }
    if (hop.rows.has_times) cut_at_deadlines(hop, begin, end, spans);
  });
  const std::int64_t most = hop.fanout < 0 ? std::numeric_limits<std::int64_t>::max() : hop.fanout;
  const bool always_draws = hop.options.replace && hop.fanout >= 0;
  std::int64_t total = offsets[0];
  for (std::int64_t i = 0; i < count; ++i) {
    total += always_draws && spans[i].size > 0 ? most : std::min(most, spans[i].size);
    offsets[i + 1] = total;
  }
}

void draw_edges(const Hop& hop, const RowSpan* spans, const std::int64_t* offsets,
                std::int64_t* sources, std::int64_t* edge_ids, Executor& executor) {
  const std::int64_t count = std::ssize(hop.nodes);
  const std::int64_t picks = offsets[count] - offsets[0];
  if (picks == 0) return;
  const std::int64_t grain = grain_for(kMissCost * ceil_div(picks, count));
  parallel_for(executor, count, grain, [&](std::int64_t begin, std::int64_t end) {
    hop.rows.visit_arcs([&](const auto arcs) {
      with_method(hop, spans, end, [&](const auto& pick) {
        draw_range(hop, arcs, spans, offsets, begin, end, sources, edge_ids, pick);
      });
    });
  });
}

}  // namespace edgewise
