#include <map>
#include <numeric>

#include "support.h"

namespace edgewise::testing {
namespace {

using SparseTest = EachIsa;
INSTANTIATE_TEST_SUITE_P(Isa, SparseTest, ::testing::ValuesIn(available_isas()));

using Cells = std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t>;

/// 64-bit throughout. Its values count the repeats of each entry.
struct Owned {
  std::int64_t size;
  Index offsets = {};
  Index columns = {};
  Index values = {};

  Pattern pattern() const { return {offsets, columns, size}; }
  SparseMatrix matrix() const { return {pattern(), Input(values.data(), std::ssize(values))}; }
  NewPattern out() { return {offsets, columns}; }

  Cells cells() const {
    EXPECT_TRUE(check_pattern(pattern(), true));
    Cells cells;
    for (std::int64_t row = 0; row + 1 < std::ssize(offsets); ++row) {
      for (auto at = offsets[row]; at < offsets[row + 1]; ++at)
        cells[{row, columns[at]}] = values[at];
    }
    return cells;
  }
};

Owned random_matrix(std::int64_t size, std::int64_t count) {
  const Index rows = random_index(count, size, 1);
  const Index columns = random_index(count, size, 2);
  Owned matrix = {size};
  Index moved;
  Index runs;
  const Result merged = runs;
  sort_entries({rows, columns, size, size}, {}, IndexWidth::wide, matrix.out(), moved, &merged);
  matrix.values.assign(matrix.columns.size(), 1);
  for (std::size_t i = 1; i < runs.size(); ++i) matrix.values[i - 1] = runs[i] - runs[i - 1];
  Cells expected;
  for (std::int64_t i = 0; i < count; ++i) ++expected[{rows[i], columns[i]}];
  EXPECT_EQ(matrix.cells(), expected);
  return matrix;
}

TEST_P(SparseTest, ProductEqualsTheDefinition) {
  for (const auto& [size, count] : {std::pair(1, 0), {60, 2000}, {4096, 9000}, {80'000, 70'000}}) {
    const Owned a = random_matrix(size, count);
    Cells expected;
    for (const auto& [cell, value] : a.cells()) {
      for (auto at = a.offsets[cell.second]; at < a.offsets[cell.second + 1]; ++at) {
        expected[{cell.first, a.columns[at]}] += value * a.values[at];
      }
    }
    Owned product = {size};
    multiply(a.matrix(), a.matrix(), product.out(), product.values);
    ASSERT_EQ(product.cells(), expected);
  }
}

/// The positions that each merged entry stands for, in order.
using Runs = std::map<std::pair<std::int64_t, std::int64_t>, Index>;

Runs symmetrized(const Entries& entries, Mirroring mirroring, std::span<const bool> mask) {
  ThreadPool pool(3);
  Index offsets;
  Index starts;
  std::vector<std::int32_t> columns;
  std::vector<std::int32_t> moved;
  symmetrize(entries, mirroring, mask, {}, {offsets, columns}, moved, starts, pool);
  EXPECT_TRUE(check_pattern({offsets, columns, std::ssize(offsets) - 1}, true));
  Runs runs;
  for (std::int64_t row = 0; row + 1 < std::ssize(offsets); ++row) {
    for (auto at = offsets[row]; at < offsets[row + 1]; ++at) {
      runs[{row, columns[at]}].assign(moved.begin() + (starts.empty() ? at : starts[at]),
                                      moved.begin() + (starts.empty() ? at + 1 : starts[at + 1]));
    }
  }
  return runs;
}

TEST(Sparse, SymmetrizingMergesEachEntryWithItsMirrorImage) {
  for (const auto& [size, count] : {std::pair(1, 0), {5000, 9}, {8, 100}, {60, 70'000}}) {
    const Index rows = random_index(count, size, 1);
    const Index columns = random_index(count, size + 2, 2);
    const auto mask = std::make_unique<bool[]>(count);
    Runs matrix;
    Runs graph;
    for (std::int64_t i = 0; i < count; ++i) {
      matrix[{rows[i], columns[i]}].push_back(i);
      mask[i] = i % 3 != 0;
      if (!mask[i] || rows[i] == columns[i]) continue;
      graph[{rows[i], columns[i]}].push_back(i);
      graph[{columns[i], rows[i]}].push_back(i);
    }
    for (std::int64_t i = 0; i < count; ++i) matrix[{columns[i], rows[i]}].push_back(i);
    const Entries entries = {rows, columns, size, size + 2};
    EXPECT_EQ(symmetrized(entries, Mirroring::matrix, {}), matrix);
    EXPECT_EQ(symmetrized(entries, Mirroring::graph, {mask.get(), rows.size()}), graph);
  }
  EXPECT_THROW(symmetrized({Index{0}, Index{1LL << 32}, 2, 2}, Mirroring::graph, {}),
               std::out_of_range);
}

TEST(Sparse, SubmatrixRepeatsAndReorders) {
  const Owned a = random_matrix(30, 400);
  const Index chosen = random_index(50, 30);
  Owned part = {50};
  submatrix(a.pattern(), chosen, chosen, true, part.out(), part.values);
  for (std::int64_t& value : part.values) value = a.values[value];
  const Cells whole = a.cells();
  Cells expected;
  for (std::int64_t i = 0; i < 2500; ++i) {
    const auto found = whole.find({chosen[i / 50], chosen[i % 50]});
    if (found != whole.end()) expected[{i / 50, i % 50}] = found->second;
  }
  EXPECT_EQ(part.cells(), expected);
}

TEST(Sparse, IntersectionNamesTheSharedEntriesOfBoth) {
  ThreadPool pool(3);
  for (const auto& [size, count] : {std::pair(1, 0), {20, 200}, {400, 40'000}}) {
    Owned a = random_matrix(size, count);
    Owned b = random_matrix(size + 3, count);
    std::iota(a.values.begin(), a.values.end(), 0);
    std::iota(b.values.begin(), b.values.end(), 0);
    const Cells of_b = b.cells();
    std::pair<Index, Index> expected;
    for (const auto& [cell, position] : a.cells()) {
      if (!of_b.contains(cell)) continue;
      expected.first.push_back(position);
      expected.second.push_back(of_b.at(cell));
    }
    std::pair<Index, Index> found;
    intersect(a.pattern(), b.pattern(), found.first, found.second, pool);
    EXPECT_EQ(found, expected);
    intersect(b.pattern(), a.pattern(), found.second, found.first);
    EXPECT_EQ(found, expected);
  }
  const Owned repeating = {2, {0, 2}, {1, 1}};
  Index unused;
  EXPECT_THROW(intersect(repeating.pattern(), repeating.pattern(), unused, unused),
               std::invalid_argument);
}

TEST(Walks, FollowEdgesAtAnyThreadCount) {
  const Owned a = random_matrix(300, 1500);
  const Index starts = random_index(3000, 300);
  Values sums(a.columns.size());
  accumulate_row_weights(a.pattern(), Values(a.values.begin(), a.values.end()), sums.data());
  for (const WalkBias bias : {WalkBias{}, {0.5, 2}, {1e9, 1e9}}) {
    std::vector<Index> nodes;
    Index edges(starts.size() * 4);
    for (const int threads : {1, 3}) {
      ThreadPool pool(threads);
      Index& out = nodes.emplace_back(starts.size() * 5);
      random_walk({a.pattern(), sums}, {starts, 4, 1, out.data(), edges.data()}, bias, pool);
    }
    ASSERT_EQ(nodes[0], nodes[1]);
    for (std::size_t i = 0; i < edges.size(); ++i) {
      const std::int64_t* step = &nodes[0][i + i / 4];
      const bool is_stuck = a.offsets[step[0]] == a.offsets[step[0] + 1];
      ASSERT_TRUE(is_stuck ||
                  (edges[i] >= a.offsets[step[0]] && edges[i] < a.offsets[step[0] + 1]));
      ASSERT_EQ(step[1], is_stuck ? step[0] : a.columns[edges[i]]);
    }
  }
}

TEST(Patterns, SampleAsANeighborSamplerDoesWhenAllIsTaken) {
  const Owned a = random_matrix(400, 1200);
  Index targets(a.columns.size());
  expand_pattern(a.pattern(), targets.data(), nullptr);
  const NodeType type = {a.size};
  const Relation relation = {0, 0, a.columns, targets};
  const SampledRelation sampled = {{0, 0, a.pattern()}, {-1, -1, -1}};
  const Index nodes = {3, 9, 3, 200};
  const Seeds seeds = {0, nodes};
  for (const bool disjoint : {false, true}) {
    const NeighborSampler sampler({{&type, 1}, {&relation, 1}},
                                  {.fanouts = {sampled.fanouts}, .disjoint = disjoint});
    const Sample expected = sampler.sample({&seeds, 1}, 0);
    const TypedSample found = sample_patterns({&sampled, 1}, {&seeds, 1}, {.disjoint = disjoint});
    EXPECT_TRUE(std::ranges::equal(found.nodes[0], expected.nodes[0].ids.span()));
    EXPECT_TRUE(std::ranges::equal(found.edges[0].positions, expected.edges[0].ids.span()));
    EXPECT_TRUE(std::ranges::equal(found.edges[0].sources, expected.edges[0].ends.span().first(
                                                               found.edges[0].sources.size())));
  }
}

TEST(Patterns, ReadersOfFewRowsRefuseWhatTheyMeet) {
  const Index seeds = {0};
  Index a(9);
  Index b;
  const auto refuses = [&]<typename Error>(const Index& offsets, const Index& columns) {
    const Pattern bad = {offsets, columns, 2};
    const BudgetedType type = {seeds, {1}};
    const TypedEdges relation = {0, 0, bad};
    a.resize(9);
    EXPECT_THROW(random_walk({bad}, {seeds, 2, 0, a.data()}), Error);
    EXPECT_THROW(random_walk({bad}, {seeds, 2, 0, a.data()}, {2, 2}), Error);
    EXPECT_THROW(nodes_within(bad, seeds, 1, a, b), Error);
    EXPECT_THROW(ego_networks(bad, seeds, {1}, {a, a, a, a, a, a}), Error);
    EXPECT_THROW(sample_by_budget({&type, 1}, {&relation, 1}, 5, 0), Error);
    const SampledRelation sampled = {relation, {2}};
    const Seeds first = {0, seeds};
    EXPECT_THROW(sample_patterns({&sampled, 1}, {&first, 1}, {}), Error);
    EXPECT_THROW(submatrix(bad, seeds, seeds, true, {a, b}, b), Error);
  };
  refuses.operator()<std::invalid_argument>({0, 5, 1}, {1});
  refuses.operator()<std::out_of_range>({0, 1, 1}, {2});
}

TEST(Orders, ArePermutationsEvenOfADirectedGraph) {
  const Owned a = random_matrix(500, 700);
  Index all(500);
  std::iota(all.begin(), all.end(), 0);
  for (const auto method : {reverse_cuthill_mckee, locality_order}) {
    Index order(500);
    method(a.pattern(), order.data(), default_executor());
    std::ranges::sort(order);
    EXPECT_EQ(order, all);
  }
  Index parts(500, 3);
  fill_empty_parts(a.pattern(), {}, 500, parts.data());
  std::ranges::sort(parts);
  EXPECT_EQ(parts, all);
}

}  // namespace
}  // namespace edgewise::testing
