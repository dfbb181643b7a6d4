#include <set>

#include "support.h"

namespace edgewise::testing {
namespace {

struct Paired {
  Index offsets = {};
  Index targets = {};
  Index from_nodes = {};
  Index from_table = {};

  RelationPairs out() { return {offsets, targets, from_nodes, from_table}; }
  bool operator==(const Paired&) const = default;
};

Paired pair_serially(const Index& sources, const Index& targets, const Index& relations,
                     std::int64_t num_relations) {
  std::set<std::pair<std::int64_t, std::int64_t>> distinct;
  for (std::size_t i = 0; i < sources.size(); ++i) distinct.emplace(relations[i], targets[i]);
  const std::vector pairs(distinct.begin(), distinct.end());
  const auto place_of = [&](std::int64_t relation, std::int64_t target) {
    return std::ranges::lower_bound(pairs, std::pair(relation, target)) - pairs.begin();
  };
  Paired paired = {.from_nodes = sources};
  for (std::int64_t i = 0; i <= num_relations; ++i) paired.offsets.push_back(place_of(i, 0));
  for (const auto& pair : pairs) paired.targets.push_back(pair.second);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    paired.from_table.push_back(sources[i] * num_relations + relations[i]);
  }
  for (std::size_t i = 0; i < sources.size(); ++i) {
    paired.from_nodes.push_back(place_of(relations[i], targets[i]));
    paired.from_table.push_back(paired.from_nodes.back());
  }
  return paired;
}

TEST(Relations, EachEdgeLeadsIntoItsPair) {
  ThreadPool pool(3);
  for (const auto& [nodes, edges] : {std::pair(1, 0), {5000, 9}, {7, 100}, {9000, 70'000}}) {
    const Index sources = random_index(edges, nodes + 4, 1);
    const Index targets = random_index(edges, nodes, 2);
    const Index relations = random_index(edges, 5, 3);
    Paired found;
    pair_relations(sources, targets, {nodes + 4, nodes}, relations, 6, found.out(), pool);
    EXPECT_TRUE(found == pair_serially(sources, targets, relations, 6)) << edges << " edges";
  }
}

TEST(Relations, BadEdgesAreRefused) {
  const auto call = [](const Index& sources, const Index& targets, const Index& relations) {
    Paired unused;
    pair_relations(sources, targets, {2, 3}, relations, 4, unused.out());
  };
  EXPECT_THROW(call({2}, {0}, {0}), std::out_of_range);
  EXPECT_THROW(call({0}, {3}, {0}), std::out_of_range);
  EXPECT_THROW(call({0}, {0}, {-1}), std::out_of_range);
  EXPECT_THROW(call({0}, {0}, {}), std::invalid_argument);
}

}  // namespace
}  // namespace edgewise::testing
