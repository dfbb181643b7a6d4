#include "edgewise/saint.h"

#include <set>

#include "sampling_support.h"

namespace edgewise::testing {
namespace {

std::map<std::int64_t, double> tally_of(const Index& drawn) {
  std::map<std::int64_t, double> counts;
  for (const std::int64_t outcome : drawn) ++counts[outcome];
  return counts;
}

TEST(Saint, DrawsExactlyWithAndWithoutRejection) {
  for (const std::size_t nodes : {4, 30'000}) {
    // 0 -> 1, 2, 3 and 1 -> 2. With many empty rows, rejection makes only some of the draws.
    Index offsets = {0, 3, 4};
    Index column_offsets = {0, 0, 1, 3, 4};
    offsets.resize(nodes + 1, 4);
    column_offsets.resize(nodes + 1, 4);
    const Index columns = {1, 2, 3, 2};
    const Index positions = {0, 1, 3, 2};
    const Pattern graph = {offsets, columns, static_cast<std::int64_t>(nodes)};
    const Pattern by_column = {column_offsets, positions, 4};
    Index all_edges;
    Index drawn;
    const std::int64_t draws = nodes == 4 ? 4 : 3000;
    for (std::int64_t seed = 0; seed < 6000 / draws; ++seed) {
      draw_saint_edges(graph, by_column, draws, seed, drawn);
      all_edges.insert(all_edges.end(), drawn.begin(), drawn.end());
    }
    expect_distribution(tally_of(all_edges),
                        {{0, 8.0 / 30}, {1, 5.0 / 30}, {2, 8.0 / 30}, {3, 9.0 / 30}});
    ThreadPool one(1);
    ThreadPool four(4);
    draw_saint_edges(graph, by_column, 5000, 1, drawn, one);
    draw_saint_edges(graph, by_column, 5000, 1, all_edges, four);
    EXPECT_EQ(drawn, all_edges);
  }
}

TEST(Saint, CountsAsEachSubgraphWould) {
  constexpr std::int64_t kNodes = 70;
  Index offsets;
  for (std::int64_t node = 0; node <= kNodes; ++node) offsets.push_back(node / 2 * 8);
  const Index columns = random_index(offsets.back(), kNodes);
  Index sample_offsets = {0};
  Index members;
  Index of_nodes(kNodes);
  Index of_entries(columns.size());
  for (std::int64_t sample = 0; sample < 130; ++sample) {
    const Index drawn = random_index(sample % 40, kNodes, sample);
    const std::set<std::int64_t> held(drawn.begin(), drawn.end());
    Index distinct;
    distinct_nodes(drawn, kNodes, distinct);
    ASSERT_EQ(distinct, Index(held.begin(), held.end()));
    members.insert(members.end(), drawn.begin(), drawn.end());
    sample_offsets.push_back(std::ssize(members));
    for (const std::int64_t node : held) {
      ++of_nodes[node];
      for (std::int64_t at = offsets[node]; at < offsets[node + 1]; ++at) {
        of_entries[at] += held.contains(columns[at]) ? 1 : 0;
      }
    }
  }
  Index node_counts(kNodes, -1);
  Index entry_counts(columns.size(), -1);
  count_coverage({offsets, columns, kNodes}, {sample_offsets, members, kNodes}, node_counts.data(),
                 entry_counts.data());
  EXPECT_EQ(node_counts, of_nodes);
  EXPECT_EQ(entry_counts, of_entries);
}

TEST(Saint, RefusesBadInput) {
  const Index offsets = {0, 0, 0};
  const Index none;
  const Pattern empty = {offsets, none, 2};
  Index out;
  EXPECT_THROW(draw_saint_edges(empty, empty, 1, 0, out), std::invalid_argument);
  EXPECT_THROW(draw_saint_edges(empty, empty, -1, 0, out), std::invalid_argument);
  EXPECT_THROW(distinct_nodes(offsets, 0, out), std::out_of_range);
}

}  // namespace
}  // namespace edgewise::testing
