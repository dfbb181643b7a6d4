// Sorting by counting where the values are dense. Sparse values are grouped by their high bits, and
// each group is finished by comparison, so that memory never depends on the largest value.
#include "edgewise/sort.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

/// out[i] = values[order[i]]
void permute(Indices values, const std::int64_t* order, std::int64_t* out, Executor& executor) {
  values.visit([&](const auto* from) {
    parallel_for(executor, values.size(), kGrain, [=](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) out[i] = from[order[i]];
    });
  });
}

void write_order(const Grouping& grouping, std::int64_t count, std::int64_t* order,
                 Executor& executor) {
  const Indices items = grouping.items.view();
  parallel_for(executor, count, kGrain, [&](std::int64_t begin, std::int64_t end) {
    if (items.size() == 0) {
      std::iota(order + begin, order + end, begin);
    } else {
      items.visit([&](const auto* from) { std::copy(from + begin, from + end, order + begin); });
    }
  });
}

void sort_sparse(Indices index, IndexRange range, std::int64_t* sorted, std::int64_t* order,
                 Executor& executor) {
  const std::int64_t count = index.size();
  const auto above_min = [low = static_cast<std::uint64_t>(range.min)](std::int64_t value) {
    return static_cast<std::uint64_t>(value) - low;
  };
  const auto shift =
      std::clamp(static_cast<int>(std::bit_width(above_min(range.max))) -
                     static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count))),
                 0, 63);
  parallel_for(executor, count, kGrain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      sorted[i] = static_cast<std::int64_t>(above_min(index[i]) >> shift);
    }
  });
  const auto groups = static_cast<std::int64_t>(above_min(range.max) >> shift) + 1;
  const Grouping grouping =
      group_by_key("index_sort", {sorted, count}, groups, std::nullopt, executor);
  write_order(grouping, count, order, executor);
  index.visit([&](const auto* values) {
    const auto precedes = [=](std::int64_t left, std::int64_t right) {
      return values[left] != values[right] ? values[left] < values[right] : left < right;
    };
    parallel_for(executor, groups, grain_for(8), [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t group = begin; group < end; ++group) {
        std::sort(order + grouping.offsets[group], order + grouping.offsets[group + 1], precedes);
      }
    });
  });
  permute(index, order, sorted, executor);
}

}  // namespace

void index_sort(Indices index, std::int64_t* sorted, std::int64_t* order, Executor& executor) {
  const std::int64_t count = index.size();
  const IndexRange range = find_range(index, executor);
  if (range.min < 0 || range.max > 2 * count) {
    sort_sparse(index, range, sorted, order, executor);
    return;
  }
  const Grouping grouping =
      group_by_key("index_sort", index, range.max + 1, std::nullopt, executor);
  write_order(grouping, count, order, executor);
  parallel_for(executor, count, kGrain, [&](std::int64_t begin, std::int64_t end) {
    expand_offsets(grouping.offset_span(), begin, end, sorted + begin);
  });
}

std::int64_t coalesce(Indices sources, Indices targets, std::int64_t num_nodes, SortBy sort_by,
                      std::int64_t* edges, std::int64_t* places, Executor& executor) {
  require(sources.size() == targets.size(), "coalesce: there are ", sources.size(),
          " sources, but ", targets.size(), " targets");
  require(num_nodes >= 0, "coalesce: num_nodes is ", num_nodes, ", but it must not be negative");
  check_bounds("coalesce", "edge_index[0]", sources, num_nodes, executor);
  check_bounds("coalesce", "edge_index[1]", targets, num_nodes, executor);
  const bool by_source = sort_by == SortBy::source;
  const std::int64_t count = sources.size();
  std::int64_t* majors = by_source ? edges : edges + count;
  std::int64_t* minors = by_source ? edges + count : edges;
  const Buffer<std::int64_t> first_order(count);
  const Buffer<std::int64_t> second_order(count);
  const Buffer<std::int64_t> order(count);

  // Two stable sorts, the less significant end first. `order` and `places` start as scratch.
  index_sort(by_source ? targets : sources, order.data(), first_order.data(), executor);
  permute(by_source ? sources : targets, first_order.data(), places, executor);
  index_sort({places, count}, majors, second_order.data(), executor);
  permute({order.data(), count}, second_order.data(), minors, executor);
  permute({first_order.data(), count}, second_order.data(), order.data(), executor);

  std::int64_t kept = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i == 0 || majors[i] != majors[kept - 1] || minors[i] != minors[kept - 1]) {
      majors[kept] = majors[i];
      minors[kept++] = minors[i];
    }
    places[order[i]] = kept - 1;
  }
  if (kept < count) std::copy_n(edges + count, kept, edges + kept);
  return kept;
}

}  // namespace edgewise
