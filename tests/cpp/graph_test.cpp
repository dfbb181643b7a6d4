#include <limits>
#include <map>
#include <numeric>
#include <thread>

#include "support.h"

namespace edgewise::testing {
namespace {

Index stable_order(const Index& keys) {
  Index order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return keys[a] < keys[b]; });
  return order;
}

void check_plan(const Graph& graph, const Index& sources, const Index& targets) {
  const Index order = stable_order(targets);
  const auto offsets = graph.offsets();
  const Indices ids = graph.sorted_edge_ids();
  ASSERT_EQ(std::ssize(offsets), graph.num_targets() + 1);
  ASSERT_EQ(offsets.front(), 0);
  ASSERT_EQ(offsets.back(), std::ssize(targets));
  ASSERT_TRUE(std::is_sorted(offsets.begin(), offsets.end()));
  ASSERT_EQ(ids.size() == 0, std::is_sorted(targets.begin(), targets.end()));
  for (std::int64_t i = 0; i < std::ssize(order); ++i) {
    const std::int64_t target = targets[order[i]];
    ASSERT_TRUE(offsets[target] <= i && i < offsets[target + 1] &&
                graph.sorted_sources()[i] == sources[order[i]] &&
                (ids.size() == 0 || ids[i] == order[i]))
        << "edge " << i;
  }
}

TEST(Graph, SortsStablyInBothDirections) {
  for (const std::int64_t edges : {0, 1, 500, 150'000}) {
    for (const std::int64_t nodes : {1, 37, 400'001}) {
      Index sources = random_index(edges, nodes, 1);
      std::sort(sources.begin(), sources.end());
      const Index targets = random_index(edges, nodes + 5, 2);
      for (const IndexWidth width : {IndexWidth::narrowest, IndexWidth::wide}) {
        const Graph graph(sources, targets, {nodes, nodes + 5}, default_executor(), width);
        EXPECT_EQ(graph.sources().is_wide(), width == IndexWidth::wide);
        check_plan(graph, sources, targets);
        check_plan(graph.reversed(), targets, sources);
      }
    }
  }
}

TEST(Graph, ThreadsMayRaceToPlan) {
  const Index sources = random_index(100'000, 900, 1);
  const Index targets = random_index(100'000, 900, 2);
  const Graph graph(sources, targets, {900, 900});
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads)
    thread = std::thread([&] { check_plan(graph, sources, targets); });
  for (std::thread& thread : threads) thread.join();
}

TEST(Graph, RecognisesItsEdgesAndCountsLoops) {
  const Graph graph(Index{0, 1, 1, 2}, Index{1, 1, 1, 0}, {3, 3});
  EXPECT_TRUE(graph.has_edges(std::vector<std::int32_t>{0, 1, 1, 2}, Index{1, 1, 1, 0}));
  EXPECT_FALSE(graph.has_edges(Index{0, 1, 1, 2}, Index{1, 1, 1, 1L << 32}));
  EXPECT_FALSE(graph.has_edges(Index{0}, Index{1}));
  Index degrees(3);
  Index loops(3);
  graph.count_incoming(degrees.data(), loops.data());
  EXPECT_EQ(degrees, (Index{1, 3, 0}));
  EXPECT_EQ(loops, (Index{0, 2, 0}));
}

TEST(Graph, RefusesBadInput) {
  EXPECT_THROW(Graph(Index{3}, Index{0}, {3, 3}), std::out_of_range);
  EXPECT_THROW(Graph(Index{0}, Index{-1}, {3, 3}), std::out_of_range);
  EXPECT_THROW(Graph(Index{0}, Index{0}, {0, 0}), std::out_of_range);
  EXPECT_THROW(Graph(Index{0}, Index{}, {3, 3}), std::invalid_argument);
  EXPECT_THROW(Graph(Index{}, Index{}, {-1, 3}), std::invalid_argument);
  EXPECT_THROW(Graph(Index{0}, Index{0}, {1, 1'000'000'000'000'000}), std::bad_alloc);
}

TEST(IndexSort, MatchesAStableSort) {
  constexpr std::int64_t kMax = std::numeric_limits<std::int64_t>::max();
  for (const Index& keys : {Index{}, Index{kMax}, Index{kMax, -kMax - 1, 0, -1, kMax},
                            random_index(90'000, 5000), random_index(90'000, kMax)}) {
    Index values(keys.size());
    Index order(keys.size());
    index_sort(keys, values.data(), order.data());
    EXPECT_TRUE(order == stable_order(keys));
    for (std::size_t i = 0; i < keys.size(); ++i) ASSERT_EQ(values[i], keys[order[i]]);
  }
}

TEST(Coalesce, MatchesAnOrderedMap) {
  const Index sources = random_index(70'000, 200, 1);
  const Index targets = random_index(70'000, 300, 2);
  for (const SortBy sort_by : {SortBy::source, SortBy::target}) {
    const auto key = [&](std::size_t i) {
      return sort_by == SortBy::source ? std::pair(sources[i], targets[i])
                                       : std::pair(targets[i], sources[i]);
    };
    std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> ranks;
    for (std::size_t i = 0; i < sources.size(); ++i) ranks[key(i)];
    std::int64_t distinct = 0;
    for (auto& entry : ranks) entry.second = distinct++;

    Index edges(2 * sources.size());
    Index places(sources.size());
    ASSERT_EQ(coalesce(sources, targets, 300, sort_by, edges.data(), places.data()), distinct);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      ASSERT_TRUE(places[i] == ranks[key(i)] && edges[places[i]] == sources[i] &&
                  edges[distinct + places[i]] == targets[i]);
    }
  }
}

}  // namespace
}  // namespace edgewise::testing
