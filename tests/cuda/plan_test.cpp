#include <numeric>

#include "fixture.h"

namespace edgewise::testing {
namespace {

class CudaPlan : public Cuda {
 protected:
  static void expect_sorted(const cuda::Plan& made, const Index& sources, const Index& targets) {
    Index order(targets.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int64_t edge) { return targets[edge]; });
    Index loops(made.rows);
    for (std::size_t i = 0; i < order.size(); ++i) {
      ASSERT_EQ(made.order[i], order[i]);
      ASSERT_EQ(made.owners[i], targets[order[i]]);
      ASSERT_EQ(made.sources[i], sources[order[i]]);
      if (sources[i] == targets[i]) ++loops[targets[i]];
    }
    EXPECT_EQ(Index(made.ptr, made.ptr + made.rows + 1), ptr_of(sorted(targets), made.rows));
    EXPECT_EQ(Index(made.loops, made.loops + made.rows), loops);
  }

  static cuda::EdgeList listed(const Index& sources, const Index& targets, std::int64_t nodes) {
    return {{ids(targets, nodes)}, ids(sources, nodes), std::ssize(targets)};
  }
};

TEST_F(CudaPlan, SortsStablyInOneToThreePasses) {
  const std::pair<std::int64_t, std::int64_t> sizes[] = {
      {1, 1}, {2, 33}, {256, 1025}, {257, 31}, {700, 21'000}, {65'536, 300}, {65'537, 2500}};
  for (const auto& [nodes, edges] : sizes) {
    Index targets = random_index(edges, nodes);
    targets[0] = nodes - 1;
    const Index sources(targets.rbegin(), targets.rend());
    const cuda::Plan made = new_plan(nodes, edges);
    cuda::plan(context, listed(sources, targets, nodes), new_copy(edges), {}, made);
    expect_sorted(made, sources, targets);
  }
}

TEST_F(CudaPlan, SortsAgainOnlyIfAnEdgeHasChanged) {
  constexpr std::int64_t kNodes = 300;
  constexpr std::int64_t kEdges = 2500;
  Index targets = random_index(kEdges, kNodes);
  Index sources(targets.rbegin(), targets.rend());
  const cuda::Plan made = new_plan(kNodes, kEdges);
  cuda::EdgeCopy latest;
  const auto confirm = [&] {
    const cuda::EdgeCopy copy = new_copy(kEdges);
    cuda::plan(context, listed(sources, targets, kNodes), copy, std::exchange(latest, copy), made);
  };
  confirm();
  made.order[7] = -1;
  confirm();
  EXPECT_EQ(made.order[7], -1);
  for (std::int64_t* end : {&sources.front(), &sources.back(), &targets[1024], &targets.back()}) {
    *end = (*end + 1) % kNodes;
    confirm();
    expect_sorted(made, sources, targets);
  }
  const cuda::EdgeCopy earlier = latest;
  const Index earlier_targets = std::exchange(targets, sorted(targets));
  confirm();
  expect_sorted(made, sources, targets);
  cuda::plan(context, {}, earlier, latest, made);
  expect_sorted(made, sources, earlier_targets);
}

TEST_F(CudaPlan, ReadsStridedEdgesAndReplacesTheirLoops) {
  const std::vector<std::int32_t> pairs = {0, 1, 2, 2, 3, 0, 1, 1};
  const cuda::Plan made = new_plan(4, 7);
  cuda::plan(context, {{{pairs.data() + 1, false, 3, 2}}, {pairs.data(), false, 4, 2}, 4, 3},
             new_copy(7), {}, made);
  expect_sorted(made, {0, 2, 3, 1, 0, 1, 2}, {1, 3, 0, 3, 0, 1, 2});
  // The spare row is not the caller's to name.
  const Index beyond = {3};
  EXPECT_THROW(cuda::plan(context, {{ids(beyond, 3)}, ids(beyond, 4), 1, 3}, new_copy(4), {},
                          new_plan(4, 4)),
               std::out_of_range);
}

TEST_F(CudaPlan, ReadsCompressedRows) {
  const Index sources = {2, 0, 1, 2, 2};
  const cuda::Plan made = new_plan(3, 5);
  cuda::EdgeCopy latest;
  const auto confirm = [&](const Index& ptr) {
    const cuda::EdgeCopy copy = new_copy(5);
    cuda::plan(context, {{{nullptr, false, 3}, ptr.data()}, ids(sources, 3), 5}, copy, latest,
               made);
    latest = copy;
  };
  confirm({0, 2, 2, 5});
  expect_sorted(made, sources, {0, 0, 2, 2, 2});
  confirm({0, 1, 3, 5});
  expect_sorted(made, sources, {0, 1, 1, 2, 2});
  for (const Index& ptr : {Index{0, 3, 1, 5}, Index{1, 2, 2, 5}, Index{0, 2, 2, 4}}) {
    EXPECT_THROW(confirm(ptr), std::out_of_range);
  }
}

TEST_F(CudaPlan, DegreeScales) {
  const Index sources = {0, 0, 1, 2, 0};
  const Index targets = {0, 0, 0, 0, 1};
  const cuda::Plan made = new_plan(3, 5);
  cuda::plan(context, listed(sources, targets, 3), new_copy(5), {}, made);
  std::vector<float> inverses(3);
  std::vector<float> roots(3);
  cuda::degree_scales(context, made, false, inverses.data(), roots.data());
  EXPECT_EQ(inverses, (std::vector<float>{0.25, 1, 0}));
  EXPECT_EQ(roots, (std::vector<float>{0.5, 1, 0}));
  cuda::degree_scales(context, made, true, inverses.data(), roots.data());
  EXPECT_EQ(inverses, (std::vector<float>{1.0F / 3, 0.5, 1}));
}

}  // namespace
}  // namespace edgewise::testing
