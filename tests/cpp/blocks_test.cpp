#include "edgewise/blocks.h"

#include <set>

#include "support.h"

namespace edgewise::testing {
namespace {

struct ListedBlock {
  Index sources;  // as the graph numbers them
  Index places;   // of the targets
  Index ids;
};

ListedBlock block_by_hand(const Graph& graph, NodeSet targets, Loops loops) {
  std::vector<Index> incoming(graph.num_targets());
  for (std::int64_t edge = 0; edge < graph.num_edges(); ++edge)
    incoming[graph.targets()[edge]].push_back(edge);
  ListedBlock block;
  for (std::int64_t place = 0; place < targets.count; ++place) {
    const auto add = [&](std::int64_t source, std::int64_t id) {
      block.sources.push_back(source);
      block.places.push_back(place);
      block.ids.push_back(id);
    };
    const std::int64_t target = targets[place];
    for (const std::int64_t edge : incoming[target]) {
      if (loops == Loops::kept || graph.sources()[edge] != target) add(graph.sources()[edge], edge);
    }
    if (loops == Loops::replaced && target < graph.num_sources())
      add(target, graph.num_edges() + target);
  }
  return block;
}

Index each_once(const Index& nodes) {
  const std::set found(nodes.begin(), nodes.end());
  return {found.begin(), found.end()};
}

void check_block(const Graph& graph, NodeSet targets, Loops loops) {
  const ListedBlock expected = block_by_hand(graph, targets, loops);
  const Index needed = each_once(expected.sources);
  std::vector<std::uint8_t> marks(graph.num_sources(), 7);
  std::vector<std::uint8_t> expected_marks = marks;
  for (const std::int64_t source : needed) expected_marks[source] = 1;
  mark_sources(graph, targets, loops, marks);
  EXPECT_EQ(marks, expected_marks);

  for (const NodeSet sources :
       {NodeSet{std::ssize(needed), needed}, NodeSet{graph.num_sources()}}) {
    Index ids;
    const Graph block = block_of(graph, sources, targets, loops, Result(ids));
    ASSERT_EQ(ids, expected.ids);
    ASSERT_EQ(block.num_edges(), std::ssize(ids));
    EXPECT_EQ(block.num_sources(), sources.count);
    EXPECT_EQ(block.num_targets(), targets.count);
    for (std::int64_t edge = 0; edge < block.num_edges(); ++edge) {
      ASSERT_TRUE(sources[block.sources()[edge]] == expected.sources[edge] &&
                  block.targets()[edge] == expected.places[edge])
          << "edge " << edge;
    }
    EXPECT_TRUE(block_of(graph, sources, targets, loops, std::nullopt)
                    .has_edges(block.sources(), block.targets()));
  }
}

void check_blocks(const Graph& graph) {
  const Index some = each_once(random_index(graph.num_targets() / 3, graph.num_targets(), 3));
  for (const Loops loops : {Loops::kept, Loops::replaced}) {
    for (const NodeSet targets : {NodeSet{0}, NodeSet{graph.num_targets() / 2},
                                  NodeSet{graph.num_targets()}, NodeSet{std::ssize(some), some}})
      check_block(graph, targets, loops);
  }
}

TEST(Blocks, HoldTheEdgesIntoTheirTargets) {
  for (const GraphSize size : {GraphSize{1, 1}, {9, 30}, {30, 9}, {3000, 3000}}) {
    for (const std::int64_t edges : {std::int64_t{0}, size.targets, 12 * size.targets}) {
      const Index sources = random_index(edges, size.sources, 1);
      Index targets = random_index(edges, size.targets, 2);
      const Graph unsorted(sources, targets, size);
      EXPECT_EQ(count_receivers(unsorted), std::ssize(each_once(targets)));
      check_blocks(unsorted);
      check_blocks(unsorted.reversed());
      std::ranges::sort(targets);
      check_blocks(Graph(sources, targets, size, default_executor(), IndexWidth::wide));
    }
  }
}

TEST(Blocks, RefuseSetsThatDoNotFit) {
  const Graph graph(Index{0, 2}, Index{1, 1}, {3, 3});
  const auto cut = [&](NodeSet sources, NodeSet targets) {
    return block_of(graph, sources, targets, Loops::kept, std::nullopt);
  };
  EXPECT_THROW(cut({3}, {2, Index{1, 1}}), std::invalid_argument);
  EXPECT_THROW(cut({3}, {1, Index{0, 1}}), std::invalid_argument);
  EXPECT_THROW(cut({3}, {4}), std::out_of_range);
  EXPECT_THROW(cut({2, Index{-1, 2}}, {3}), std::out_of_range);
  EXPECT_THROW(cut({2}, {3}), std::out_of_range);
  EXPECT_THROW(cut({2, Index{1, 2}}, {3}), std::out_of_range);
  std::vector<std::uint8_t> marks(2);
  EXPECT_THROW(mark_sources(graph, {3}, Loops::kept, marks), std::invalid_argument);
}

TEST(Blocks, MarksTheNodesThatAreInRange) {
  std::vector<std::uint8_t> marks(5);
  EXPECT_TRUE(mark_nodes(Index{3, -5, 3}, marks));
  EXPECT_EQ(marks, (std::vector<std::uint8_t>{1, 0, 0, 1, 0}));
  EXPECT_FALSE(mark_nodes(Index{5, -1}, marks));
  EXPECT_FALSE(mark_nodes(Index{-6}, marks));
  EXPECT_EQ(marks, (std::vector<std::uint8_t>{1, 0, 0, 1, 1}));
}

}  // namespace
}  // namespace edgewise::testing
