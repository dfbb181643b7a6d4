#include "edgewise/negatives.h"

#include <set>

#include "sampling_support.h"

namespace edgewise::testing {
namespace {

using Link = std::pair<std::int64_t, std::int64_t>;
using LinkList = std::vector<Link>;

constexpr Pairs kKindsOfPair[] = {Pairs::bipartite, Pairs::directed, Pairs::undirected,
                                  Pairs::mirrored};

LinkList links_in(const Index& ends) {
  LinkList links;
  for (std::size_t i = 0; i < ends.size() / 2; ++i) {
    links.emplace_back(ends[i], ends[ends.size() / 2 + i]);
  }
  return links;
}

LinkList absent_links(const Entries& edges, Pairs pairs, std::int64_t count, std::uint64_t seed,
                      Executor& executor = default_executor()) {
  Index ends;
  draw_absent_edges(edges, pairs, count, seed, ends, executor);
  return links_in(ends);
}

std::set<Link> all_absent(const Entries& edges, Pairs pairs) {
  std::set<Link> absent;
  for (std::int64_t i = 0; i < edges.num_rows; ++i) {
    for (std::int64_t j = 0; j < edges.num_columns; ++j) {
      if (i != j || pairs == Pairs::bipartite) absent.emplace(i, j);
    }
  }
  for (std::int64_t i = 0; i < edges.rows.size(); ++i) {
    absent.erase({edges.rows[i], edges.columns[i]});
    if (pairs == Pairs::undirected || pairs == Pairs::mirrored) {
      absent.erase({edges.columns[i], edges.rows[i]});
    }
  }
  return absent;
}

TEST(AbsentEdges, AreDistinctAbsentAndAsManyAsExist) {
  for (std::int64_t seed = 0; seed < 400; ++seed) {
    const Pairs pairs = kKindsOfPair[seed % 4];
    const std::int64_t nodes = 1 + seed % 23;
    const std::int64_t width = pairs == Pairs::bipartite ? 1 + seed % 17 : nodes;
    const Index sources = random_index(seed % 91, nodes, seed);
    const Index targets = random_index(seed % 91, width, seed + 1000);
    const Entries edges = {sources, targets, nodes, width};
    std::set<Link> left = all_absent(edges, pairs);
    const std::int64_t count = seed % 59;
    const LinkList drawn = absent_links(edges, pairs, count, seed);
    ASSERT_EQ(std::ssize(drawn), std::min(pairs == Pairs::mirrored ? count / 2 * 2 : count,
                                          std::ssize(left) / (pairs == Pairs::undirected ? 2 : 1)));
    for (std::size_t i = 0; i < drawn.size(); ++i) {
      const Link reversed = {drawn[i].second, drawn[i].first};
      ASSERT_EQ(left.erase(drawn[i]), 1U) << seed;
      if (pairs == Pairs::undirected) left.erase(reversed);
      if (pairs == Pairs::mirrored && i < drawn.size() / 2) {
        ASSERT_LT(drawn[i], reversed);
        ASSERT_EQ(drawn[drawn.size() / 2 + i], reversed);
      }
    }
  }
}

TEST(AbsentEdges, EveryOrderedChoiceIsEquallyLikely) {
  const Index sources = {0, 2};
  const Index targets = {1, 1};
  for (const Pairs pairs : {Pairs::bipartite, Pairs::directed, Pairs::undirected}) {
    for (const std::int64_t nodes : {4, 5}) {  // With 4, the undirected pairs are listed.
      const Entries edges = {sources, targets, nodes, nodes};
      std::map<LinkList, double> counts;
      std::map<LinkList, double> odds;
      const std::set<Link> absent = all_absent(edges, pairs);
      for (const Link& a : absent) {
        for (const Link& b : absent) {
          if (a != b && (pairs != Pairs::undirected || a != Link(b.second, b.first))) odds[{a, b}];
        }
      }
      for (auto& [_, odd] : odds) odd = 1 / static_cast<double>(odds.size());
      for (int seed = 0; seed < 8000; ++seed) ++counts[absent_links(edges, pairs, 2, seed)];
      expect_distribution(counts, odds);
    }
  }
}

TEST(AbsentEdges, DoNotDependOnTheThreads) {
  const Index sources = random_index(70'000, 700, 1);
  const Index targets = random_index(70'000, 700, 2);
  const Entries edges = {sources, targets, 700, 700};
  ThreadPool one(1);
  ThreadPool four(4);
  for (const Pairs pairs : {Pairs::directed, Pairs::undirected}) {
    EXPECT_EQ(absent_links(edges, pairs, 40'000, 3, one),
              absent_links(edges, pairs, 40'000, 3, four));
  }
  Index alone(sources.size());
  Index together(sources.size());
  draw_absent_targets(edges, false, 3, alone.data(), one);
  draw_absent_targets(edges, false, 3, together.data(), four);
  EXPECT_EQ(alone, together);
}

TEST(AbsentEdges, AvoidEdgesAmongAnyNumberOfNodes) {
  constexpr std::int64_t kNodes = std::int64_t{1} << 62;
  const Index none;
  Index ends;
  draw_absent_edges({none, none, kNodes, kNodes}, Pairs::directed, 6, 1, ends);
  const Indices first = ends;
  const LinkList next =
      absent_links({first.slice(0, 3), first.slice(6, 9), kNodes, kNodes}, Pairs::directed, 3, 1);
  const LinkList all = links_in(ends);
  EXPECT_EQ(next, LinkList(all.begin() + 3, all.end()));
}

TEST(AbsentEdges, StayWithinEachGraphOfAShuffledBatch) {
  const Index graphs = random_index(30, 4, 1);
  const Index sources = random_index(200, 30, 2);
  const Index targets = random_index(200, 30, 3);
  Index ends;
  draw_absent_edges_by_graph({sources, targets, graphs, {}}, Pairs::directed, 900, 0, 1, ends);
  std::set<Link> absent = all_absent({sources, targets, 30, 30}, Pairs::directed);
  std::erase_if(absent, [&](Link link) { return graphs[link.first] != graphs[link.second]; });
  LinkList drawn = links_in(ends);
  EXPECT_TRUE(std::ranges::is_sorted(drawn, {}, [&](Link link) { return graphs[link.first]; }));
  std::ranges::sort(drawn);
  EXPECT_EQ(drawn, LinkList(absent.begin(), absent.end()));
}

TEST(AbsentTargets, AreUniformInShortAndLongRows) {
  const Index sources = {1, 0, 1, 1, 1};
  const Index targets = {0, 3, 2, 2, 5};
  const Entries edges = {sources, targets, 6, 6};
  for (const bool allows_loops : {false, true}) {
    const std::set<Link> absent =
        all_absent(edges, allows_loops ? Pairs::bipartite : Pairs::directed);
    std::map<Link, double> counts;
    std::map<Link, double> odds;
    for (std::int64_t i = 0; i < 36; ++i) {
      if (absent.contains({1, i / 6}) && absent.contains({0, i % 6})) {
        odds[{i / 6, i % 6}] = allows_loops ? 1.0 / 15 : 1.0 / 8;
      }
    }
    Index drawn(5);
    for (int seed = 0; seed < 2000; ++seed) {
      draw_absent_targets(edges, allows_loops, seed, drawn.data());
      ++counts[{drawn[0], drawn[1]}];
    }
    expect_distribution(counts, odds);
  }
}

TEST(Negatives, RefuseWhatCannotBeDrawn) {
  const Index sources = {0, 0};
  const Index targets = {1, 2};
  Index out(2);
  EXPECT_TRUE(has_absent_targets({sources, targets, 3, 3}, true));
  EXPECT_FALSE(has_absent_targets({sources, targets, 3, 3}, false));
  EXPECT_THROW(draw_absent_targets({sources, targets, 3, 3}, false, 0, out.data()),
               std::invalid_argument);
  EXPECT_THROW(has_absent_targets({sources, targets, 2, 2}, true), std::out_of_range);
  for (const std::int64_t height : {1, 1000}) {
    EXPECT_THROW(absent_links({sources, targets, height, 2}, Pairs::bipartite, 1, 0),
                 std::out_of_range);
  }
  EXPECT_THROW(absent_links({sources, targets, 3, 3}, Pairs::directed, -1, 0),
               std::invalid_argument);
  EXPECT_THROW(absent_links({sources, targets, 1L << 40, 1L << 40}, Pairs::directed, 1L << 60, 0),
               std::bad_alloc);
}

}  // namespace
}  // namespace edgewise::testing
