// Edge selection, pooling, padding and encodings, against brute force.
#include <map>
#include <memory>
#include <numeric>
#include <set>

#include "edgewise/edge_selection.h"
#include "edgewise/encodings.h"
#include "edgewise/pooling.h"
#include "support.h"

namespace edgewise::testing {
namespace {

constexpr std::int64_t kManyEdges = 70'001;  // for several threads, and a partial block

/// What a selection gave.
struct Selection {
  explicit Selection(std::int64_t count) : mask(std::make_unique<bool[]>(count)) {}

  KeptEdges out() { return {edges, true, mask.get(), &positions_result}; }

  Index edges;
  Index positions;
  std::unique_ptr<bool[]> mask;
  Result positions_result{positions};
};

/// `keeps` takes an edge's position, and `rename` a node.
void expect_selection(const Selection& found, const Index& sources, const Index& targets,
                      const std::function<bool(std::int64_t)>& keeps,
                      const std::function<std::int64_t(std::int64_t)>& rename = std::identity()) {
  Index positions;
  for (std::int64_t i = 0; i < std::ssize(sources); ++i) {
    ASSERT_EQ(found.mask[i], keeps(i));
    if (keeps(i)) positions.push_back(i);
  }
  Index edges;
  for (const Index* ends : {&sources, &targets}) {
    for (const std::int64_t i : positions) edges.push_back(rename((*ends)[i]));
  }
  EXPECT_EQ(found.positions, positions);
  EXPECT_EQ(found.edges, edges);
}

TEST(EdgeSelection, KeepsAndRenumbersTheEdgesAmongSomeNodes) {
  ThreadPool pool(3);
  const Index nodes = random_index(40, 50, 3);
  std::map<std::int64_t, std::int64_t> places;
  for (std::int64_t i = 0; i < std::ssize(nodes); ++i) places[nodes[i]] = i;
  for (const std::int64_t count : Index{0, 1, 1024, kManyEdges}) {
    const Index sources = random_index(count, 50, 1);
    const Index targets = random_index(count, 50, 2);
    Selection found(count);
    edges_between(sources, targets, {.nodes = nodes, .num_nodes = 50}, {}, true, found.out(), pool);
    expect_selection(
        found, sources, targets,
        [&](std::int64_t i) { return places.contains(sources[i]) && places.contains(targets[i]); },
        [&](std::int64_t node) { return places[node]; });
  }
}

TEST(EdgeSelection, RefusesIdsOutOfRange) {
  Selection found(1);
  const auto select = [&](std::int64_t source, std::int64_t node) {
    const Index nodes = {node};
    edges_between(Index{source}, Index{0}, {.nodes = nodes, .num_nodes = 2}, {}, true, found.out());
  };
  EXPECT_THROW(select(2, 0), std::out_of_range);
  EXPECT_THROW(select(-1, 0), std::out_of_range);
  EXPECT_THROW(select(0, 2), std::out_of_range);
}

TEST(EdgeSelection, FollowsHopsAgainstTheEdges) {
  ThreadPool pool(3);
  const Index sources = random_index(kManyEdges, 20'000, 1);
  const Index targets = random_index(kManyEdges, 20'000, 2);
  const Index seeds = {7, 3, 7};
  std::set<std::int64_t> left;
  std::set<std::int64_t> reached(seeds.begin(), seeds.end());
  for (int hop = 0; hop < 3; ++hop) {
    left = reached;
    for (std::int64_t i = 0; i < kManyEdges; ++i) {
      if (left.contains(targets[i])) reached.insert(sources[i]);
    }
  }
  for (const bool is_directed : {false, true}) {
    Selection found(kManyEdges);
    Index nodes;
    Index places;
    edges_within_hops(sources, targets, {.seeds = seeds, .hops = 3, .is_directed = is_directed},
                      nodes, places, found.out(), pool);
    EXPECT_EQ(nodes, Index(reached.begin(), reached.end()));
    EXPECT_EQ((Index{nodes[places[0]], nodes[places[1]], nodes[places[2]]}), seeds);
    expect_selection(found, sources, targets, [&](std::int64_t i) {
      return (is_directed ? left : reached).contains(targets[i]) && reached.contains(sources[i]);
    });
  }
}

TEST(EdgeSelection, SeparatesAndAddsSelfLoops) {
  ThreadPool pool(3);
  const Index sources = random_index(kManyEdges, 2000, 1);
  const Index targets = random_index(kManyEdges, 2000, 2);
  for (const KeptLoops kept : {KeptLoops::none, KeptLoops::only, KeptLoops::all}) {
    Selection found(kManyEdges);
    edges_by_loops(sources, targets, kept, 0, found.out(), pool);
    expect_selection(found, sources, targets, [&](std::int64_t i) {
      return kept == KeptLoops::all || (kept == KeptLoops::only) == (sources[i] == targets[i]);
    });
    const Indices edges(found.edges);
    const std::int64_t count = edges.size() / 2;
    EXPECT_EQ(has_self_loop(edges.slice(0, count), edges.slice(count, 2 * count), pool),
              kept != KeptLoops::none);
  }
  Index edges;
  edges_by_loops(Index{1, 1}, Index{1, 0}, KeptLoops::none, 2, {edges});
  EXPECT_EQ(edges, (Index{1, 0, 1, 0, 0, 1}));
}

TEST(EdgeSelection, DropsAlikeOnAnyNumberOfThreads) {
  ThreadPool one(1);
  ThreadPool three(3);
  const Index sources = random_index(kManyEdges, 99, 1);
  const Index targets = random_index(kManyEdges, 99, 2);
  Selection serial(kManyEdges);
  Selection threaded(kManyEdges);
  drop_edges(sources, targets, 0.25, false, 5, serial.out(), one);
  drop_edges(sources, targets, 0.25, false, 5, threaded.out(), three);
  expect_selection(threaded, sources, targets, [&](std::int64_t i) { return serial.mask[i]; });
  EXPECT_NEAR(std::size(serial.positions), 0.75 * kManyEdges, 500);
}

TEST(TopNodes, SortsEachGraphStably) {
  ThreadPool pool(3);
  for (const auto& [count, graphs] : {std::pair{0, 1}, {300, 9}, {900, 7}, {40'000, 1}}) {
    const Index batch = random_index(count, graphs);
    const Values values = random_values(count, 20);
    Index order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](auto i) { return std::pair(batch[i], -values[i]); });
    Index sizes(graphs);
    for (const std::int64_t graph : batch) ++sizes[graph];
    Index taken(graphs);
    std::erase_if(order, [&](auto i) { return 2 * taken[batch[i]]++ >= sizes[batch[i]]; });
    for (const DType dtype : {DType::float32, DType::float64}) {
      Index found;
      top_nodes(Matrix(values, dtype, 1).in(), batch, 0.5, found, pool);
      EXPECT_EQ(found, order);
    }
  }
}

TEST(TopNodes, KeepsTheBestOfAGraphThatIsBelowTheBar) {
  const Values scores = {0.1, 0.9, 0.2, 0.6, NAN, 0.7};
  Index found;
  nodes_scoring_above({scores.data(), 6}, Index{0, 1, 0, 1, 2, 2}, 0.5, 1e-7, found);
  EXPECT_EQ(found, (Index{1, 2, 3}));
}

TEST(ScaledRows, AndTheirGradients) {
  const Index index = random_index(12, 9);
  const Values scale = random_values(12, 3, 5);
  for (const std::int64_t width : kWidths) {
    const Values x = random_values(9 * width, 5, 3);
    const Values grad = random_values(12 * width, 5, 4);
    Values rows(grad.size());
    Values grad_x(x.size());
    Values grad_scale(12);
    for (std::int64_t i = 0; i < 12 * width; ++i) {
      const std::int64_t from = index[i / width] * width + i % width;
      rows[i] = scale[i / width] * x[from];
      grad_x[from] += scale[i / width] * grad[i];
      grad_scale[i / width] += grad[i] * x[from];
    }
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Matrix given(x, dtype, width);
      const Matrix factors(scale, dtype, 1);
      Matrix out(dtype, 12, width);
      Matrix out_x(dtype, 9, width);
      Matrix out_scale(dtype, 12, 1);
      scaled_rows(given.in(), index, factors.in(), out.out());
      scaled_rows_backward(Matrix(grad, dtype, width).in(), given.in(), index, factors.in(),
                           out_x.out(), out_scale.out());
      for (std::size_t i = 0; i < rows.size(); ++i) ASSERT_EQ(out[i], rows[i]);
      for (std::size_t i = 0; i < x.size(); ++i) ASSERT_EQ(out_x[i], grad_x[i]);
      for (std::size_t i = 0; i < scale.size(); ++i) ASSERT_EQ(out_scale[i], grad_scale[i]);
    }
  }
}

TEST(Padding, FillsAndCutsEachGraph) {
  Index ptr;
  const Index batch = {0, 0, 0, 0, 2};
  EXPECT_EQ(padded_shape(batch, {}, {}, ptr).length, 4);
  EXPECT_EQ(ptr, (Index{0, 4, 4, 5}));
  std::string padded(18, '?');
  pad_rows({ptr, 3, 2}, "aAbBcCdDeE", std::string_view(".,"), padded.data());
  EXPECT_EQ(padded, "aAbBcC.,.,.,eE.,.,");
  std::string packed(10, '?');
  unpad_rows({ptr, 3, 2}, padded.data(), packed.data());
  EXPECT_EQ(packed, std::string("aAbBcC\0\0eE", 10));
  std::array<bool, 6> mask;
  mark_padded_rows(ptr, 2, mask.data());
  EXPECT_EQ(mask, (std::array{true, true, false, false, true, false}));
  EXPECT_THROW(padded_shape(Index{1, 0}, {}, {}, ptr), std::invalid_argument);
  EXPECT_THROW(padded_shape(batch, 2, {}, ptr), std::out_of_range);
}

/// The sources and the targets of distinct, sorted edges.
std::array<Index, 2> simple_edges(std::int64_t nodes, std::int64_t draws, bool is_symmetric) {
  std::set<std::pair<std::int64_t, std::int64_t>> pairs;
  for (const std::int64_t pair : random_index(draws, nodes * nodes)) {
    pairs.emplace(pair / nodes, pair % nodes);
    if (is_symmetric) pairs.emplace(pair % nodes, pair / nodes);
  }
  std::array<Index, 2> ends;
  for (const auto& [source, target] : pairs) {
    ends[0].push_back(source);
    ends[1].push_back(target);
  }
  return ends;
}

Index pairs_where(std::int64_t count, const std::function<bool(std::int64_t, std::int64_t)>& test) {
  Index firsts;
  Index seconds;
  for (std::int64_t pair = 0; pair < count * count; ++pair) {
    if (!test(pair / count, pair % count)) continue;
    firsts.push_back(pair / count);
    seconds.push_back(pair % count);
  }
  firsts.insert(firsts.end(), seconds.begin(), seconds.end());
  return firsts;
}

TEST(LineGraph, JoinsTheEdgesThatMeet) {
  const std::array<Index, 2> ends = simple_edges(20, 60, true);
  Index found;
  directed_line_graph(ends[0], ends[1], 22, found);
  EXPECT_EQ(found, pairs_where(std::ssize(ends[0]),
                               [&](auto a, auto b) { return ends[1][a] == ends[0][b]; }));

  std::vector<std::set<std::int64_t>> links;
  for (std::size_t i = 0; i < ends[0].size(); ++i) {
    if (ends[0][i] < ends[1][i]) links.push_back({ends[0][i], ends[1][i]});
  }
  Index incidences;
  undirected_line_graph(ends[0], ends[1], 22, found, incidences);
  EXPECT_EQ(found, pairs_where(std::ssize(links), [&](auto a, auto b) {
              return std::ranges::count_if(links[a],
                                           [&](auto v) { return links[b].contains(v); }) == 1;
            }));
  EXPECT_EQ(incidences.size(), 2 * links.size());
  EXPECT_THROW(directed_line_graph(Index{1, 0}, Index{0, 1}, 2, found), std::invalid_argument);
}

TEST(ReturnProbabilities, AreTheDiagonalsOfThePowers) {
  constexpr std::int64_t kNodes = 301;
  constexpr std::int64_t kSteps = 7;
  ThreadPool pool(3);
  for (const bool is_symmetric : {false, true}) {
    const auto [sources, targets] = simple_edges(kNodes, 500, is_symmetric);
    Values totals(kNodes);
    for (const std::int64_t source : sources) ++totals[source];
    Values found(kNodes * kSteps, -1);
    return_probabilities(sources, targets, {}, kNodes, {kSteps}, found.data(), pool);
    for (std::int64_t start = 0; start < kNodes; ++start) {
      Values odds(kNodes);
      odds[start] = 1;
      for (std::int64_t step = 0; step < kSteps; ++step) {
        const Values before = std::exchange(odds, Values(kNodes));
        for (std::size_t i = 0; i < sources.size(); ++i) {
          odds[targets[i]] += before[sources[i]] / totals[sources[i]];
        }
        ASSERT_NEAR(found[start * kSteps + step], odds[start], 1e-14);
      }
    }
  }
}

}  // namespace
}  // namespace edgewise::testing
