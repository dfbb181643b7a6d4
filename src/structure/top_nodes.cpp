// Each graph is sorted alone, on integers that order as the scores do. In a small graph, a node's
// rank is the number of nodes before it: more comparisons than a sort makes, but without a branch.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "edgewise/pooling.h"
#include "edgewise/sort.h"
#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "ops/checks.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kTopK = "topk";
constexpr std::int64_t kMostRanked = 128;

std::int64_t checked_graph_count(const Input& scores, Indices batch, Executor& executor) {
  check_array(kTopK, "x", scores, {scores.dtype, batch.size(), 1});
  const IndexRange range = find_range(batch, executor);
  require<std::out_of_range>(range.min >= 0, kTopK, ": batch holds ", range.min,
                             ", but it must not be negative");
  require_memory(kTopK, 16 * static_cast<double>(range.max));
  return range.max + 1;
}

/// The least for the greatest score.
template <typename T>
auto descending_key(T score) {
  using Key = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  if (std::isnan(score)) return std::numeric_limits<Key>::min();
  const auto magnitude = std::bit_cast<Key>(std::abs(score));
  return score < 0 ? magnitude : -magnitude;
}

template <typename T>
class Ranking {
 public:
  Ranking(const T* scores, const Grouping& graphs)
      : scores_(scores), offsets_(graphs.offset_span()), members_(graphs.items.view()) {}

  std::int64_t size(std::int64_t graph) const { return offsets_[graph + 1] - offsets_[graph]; }

  void write(std::int64_t graph, std::span<std::int64_t> best, Executor& executor) const {
    size(graph) <= kMostRanked ? by_counting(graph, best) : by_sorting(graph, best, executor);
    for (std::int64_t& place : best) place = node(graph, place);
  }

 private:
  using Key = decltype(descending_key(T{}));

  std::int64_t node(std::int64_t graph, std::int64_t place) const {
    return members_.size() == 0 ? offsets_[graph] + place : members_[offsets_[graph] + place];
  }

  void read_keys(std::int64_t graph, Key* keys) const {
    const std::int64_t count = size(graph);
    for (std::int64_t i = 0; i < count; ++i) keys[i] = descending_key(scores_[node(graph, i)]);
  }

  void by_counting(std::int64_t graph, std::span<std::int64_t> best) const {
    constexpr std::int64_t kLanes = 8;
    const std::int64_t count = size(graph);
    const std::int64_t padded = ceil_div(count, kLanes) * kLanes;
    std::array<Key, kMostRanked> keys;
    std::array<std::uint8_t, kMostRanked> order;
    std::array<std::uint8_t, kMostRanked> ties = {};
    read_keys(graph, keys.data());
    std::fill(keys.begin() + count, keys.begin() + padded, std::numeric_limits<Key>::max());
    for (std::int64_t i = 0; i < count; ++i) {
      Key rank = 0;
      for (std::int64_t j = 0; j < padded; ++j) rank += keys[j] < keys[i];
      order[rank + ties[rank]++] = static_cast<std::uint8_t>(i);
    }
    std::copy_n(order.begin(), best.size(), best.begin());
  }

  void by_sorting(std::int64_t graph, std::span<std::int64_t> best, Executor& executor) const {
    const std::int64_t count = size(graph);
    const Buffer<Key> keys(count);
    const Buffer<std::int64_t> sorted(count);
    const Buffer<std::int64_t> order(count);
    read_keys(graph, keys.data());
    index_sort({keys.data(), count}, sorted.data(), order.data(), executor);
    std::copy_n(order.data(), best.size(), best.begin());
  }

  const T* scores_;
  std::span<const std::int64_t> offsets_;
  Indices members_;
};

template <typename T>
std::int64_t kept_of(std::int64_t size, double ratio) {
  const double wanted =
      ratio >= 1 ? ratio : std::ceil(static_cast<T>(ratio) * static_cast<T>(size));
  return static_cast<std::int64_t>(std::clamp(wanted, 0.0, static_cast<double>(size)));
}

}  // namespace

void top_nodes(Input scores, Indices batch, double ratio, const Result& nodes, Executor& executor) {
  require(std::isfinite(ratio), kTopK, ": ratio is ", ratio, ", but it must be finite");
  const std::int64_t count = checked_graph_count(scores, batch, executor);
  const Grouping graphs = group_by_key(kTopK, batch, count, std::nullopt, executor);
  with_float(kTopK, scores.dtype, [&]<typename T>(T) {
    const Ranking<T> ranking(static_cast<const T*>(scores.data), graphs);
    std::vector<std::int64_t> starts(count + 1);
    for (std::int64_t graph = 0; graph < count; ++graph) {
      starts[graph + 1] = starts[graph] + kept_of<T>(ranking.size(graph), ratio);
    }
    std::int64_t* out = nodes.allocate(starts.back());
    const auto write = [&](std::int64_t graph, Executor& threads) {
      ranking.write(graph, {out + starts[graph], out + starts[graph + 1]}, threads);
    };
    // The threads share out the small graphs, and then sort each large one together.
    const std::int64_t grain = grain_for_rows(count, batch.size(), 16);
    parallel_for(executor, count, grain, [&](std::int64_t begin, std::int64_t end) {
      ThreadPool alone(1);
      for (std::int64_t graph = begin; graph < end; ++graph) {
        if (ranking.size(graph) <= kGrain) write(graph, alone);
      }
    });
    for (std::int64_t graph = 0; graph < count; ++graph) {
      if (ranking.size(graph) > kGrain) write(graph, executor);
    }
  });
}

void nodes_scoring_above(Input scores, Indices batch, double least, double tolerance,
                         const Result& nodes, Executor& executor) {
  const std::int64_t count = checked_graph_count(scores, batch, executor);
  with_float(kTopK, scores.dtype, [&]<typename T>(T) {
    const auto* score = static_cast<const T*>(scores.data);
    std::vector<T> bars(count, -std::numeric_limits<T>::infinity());
    for (std::int64_t i = 0; i < batch.size(); ++i) {
      T& best = bars[batch[i]];
      best = std::isnan(score[i]) ? score[i] : std::max(best, score[i]);
    }
    for (T& bar : bars) bar = std::min(bar - static_cast<T>(tolerance), static_cast<T>(least));
    const Buffer<std::int64_t> above(batch.size());
    std::int64_t found = 0;
    for (std::int64_t i = 0; i < batch.size(); ++i) {
      above[found] = i;
      found += score[i] > bars[batch[i]];
    }
    std::copy_n(above.data(), found, nodes.allocate(found));
  });
}

}  // namespace edgewise
