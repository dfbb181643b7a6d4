#include "edgewise/batching.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "support.h"

namespace edgewise::testing {
namespace {

template <typename Item>
void expect_concatenated(std::int64_t step, std::int64_t increments_each) {
  constexpr std::int64_t kOuter = 2;
  constexpr std::int64_t kInner = 3;
  constexpr std::int64_t kLongest = 400;
  const Index lengths = random_index(500, kLongest);
  const Index increments = random_index(std::ssize(lengths) * increments_each, 50);
  const std::int64_t stride = kInner * step;
  std::vector<Item> source(kOuter * kLongest * stride + lengths.size());
  std::iota(source.begin(), source.end(), Item{0});
  std::vector<Piece> pieces;
  for (const std::int64_t length : lengths) {
    pieces.push_back({&source[pieces.size()], length, kLongest * stride, stride, step});
  }
  std::vector<Item> expected;
  for (std::int64_t matrix = 0; matrix < kOuter; ++matrix) {
    for (std::int64_t i = 0; i < std::ssize(lengths); ++i) {
      const std::int64_t added =
          increments.empty() ? 0 : increments[i * increments_each + matrix % increments_each];
      for (std::int64_t at = 0; at < lengths[i] * kInner; ++at) {
        expected.push_back(source[i + matrix * kLongest * stride + at * step] + added);
      }
    }
  }
  ThreadPool pool(3);
  std::vector<Item> out(expected.size());
  concatenate(pieces, {kOuter, kInner, sizeof(Item)}, increments, out.data(), pool);
  EXPECT_EQ(out, expected);
}

TEST(Batching, ConcatenatesStridedPiecesWithIncrements) {
  for (const std::int64_t step : {1, 2}) {
    expect_concatenated<std::uint8_t>(step, 0);
    expect_concatenated<std::uint16_t>(step, 0);
    expect_concatenated<std::int32_t>(step, 1);
    expect_concatenated<std::int64_t>(step, 2);
  }
}

TEST(Batching, NumbersTheGraphsOfNodes) {
  ThreadPool pool(3);
  Index out(5);
  number_graphs(Index{0, 2, 2, 5}, out.data(), pool);
  EXPECT_EQ(out, (Index{0, 0, 2, 2, 2}));
  EXPECT_THROW(number_graphs(Index{0, 3, 2}, out.data(), pool), std::invalid_argument);
}

TEST(Batching, JoinsClustersAsAMapOfNodesWould) {
  constexpr std::int64_t kNodes = 6000;
  Index offsets = random_index(kNodes + 1, 20);
  offsets[0] = 0;
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const Index columns = random_index(offsets.back(), kNodes);
  const Index part_offsets = {0, 700, 700, 1500, 2900, 3000, 4400, kNodes};
  const Clusters graph = {offsets, columns, part_offsets};
  ThreadPool pool(3);
  Index edges;
  Index ids;
  for (const Index& parts : {Index{}, Index{1}, Index{4}, Index{6, 1, 0, 3, 5}}) {
    Index nodes;
    std::map<std::int64_t, std::int64_t> numbers;
    for (const std::int64_t part : parts) {
      for (std::int64_t node = part_offsets[part]; node < part_offsets[part + 1]; ++node) {
        numbers[node] = std::ssize(nodes);
        nodes.push_back(node);
      }
    }
    std::array<Index, 3> expected;
    for (const std::int64_t node : nodes) {
      for (std::int64_t edge = offsets[node]; edge < offsets[node + 1]; ++edge) {
        if (!numbers.contains(columns[edge])) continue;
        expected[0].push_back(numbers[node]);
        expected[1].push_back(numbers[columns[edge]]);
        expected[2].push_back(edge);
      }
    }
    for (const bool columns_first : {false, true}) {
      join_clusters(graph, parts, columns_first, edges, ids, pool);
      const auto middle = edges.begin() + std::ssize(edges) / 2;
      EXPECT_EQ(Index(edges.begin(), middle), expected[columns_first ? 1 : 0]);
      EXPECT_EQ(Index(middle, edges.end()), expected[columns_first ? 0 : 1]);
      EXPECT_EQ(ids, expected[2]);
    }
  }
  EXPECT_THROW(join_clusters(graph, Index{7}, false, edges, ids, pool), std::out_of_range);
  EXPECT_THROW(join_clusters(graph, Index{2, 2}, false, edges, ids, pool), std::invalid_argument);
}

}  // namespace
}  // namespace edgewise::testing
