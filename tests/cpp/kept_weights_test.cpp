#include <thread>

#include "graph/staged_order.h"
#include "runtime/memory.h"
#include "support.h"

namespace edgewise::testing {
namespace {

using Floats = std::vector<float>;

Floats fractions(std::int64_t count, std::int64_t seed) {
  Floats values(count);
  for (std::int64_t i = 0; i < count; ++i) {
    values[i] = 1 / static_cast<float>(1 + (i * 31 + seed) % 1009);
  }
  return values;
}

struct Weighted {
  std::int64_t nodes;
  std::int64_t edges;
  std::int64_t width;
  Index sources = random_index(edges, nodes, 1);
  Index targets = random_index(edges, nodes, 2);
  Floats x = fractions(nodes * width, 3);

  Graph graph() const { return {sources, targets, {nodes, nodes}}; }

  Floats product(const Graph& on, const SpmmOptions& options,
                 Executor& executor = default_executor()) const {
    Floats out(nodes * width);
    spmm(on, {x.data(), nodes, width}, Reduce::sum, {out.data(), nodes, width}, options, executor);
    return out;
  }

  /// With the edges sorted beforehand, so that their weights are read where they lie.
  Floats sorted_product(const Floats& weight) const {
    Index order(edges);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int64_t edge) { return targets[edge]; });
    const auto moved = [&]<typename List>(const List& values) {
      List result;
      for (const std::int64_t edge : order) result.push_back(values[edge]);
      return result;
    };
    return product({moved(sources), moved(targets), {nodes, nodes}},
                   {Input(moved(weight).data(), edges)});
  }
};

TEST(KeptWeights, AWriteToAnyWeightOrScaleIsSeen) {
  const Weighted problem{23, 70, 12};
  const Graph graph = problem.graph();
  Floats weight = fractions(70, 4);
  Floats source = fractions(23, 5);
  Floats target = fractions(23, 6);
  const NodeScales scales = {Input(source.data(), 23), Input(target.data(), 23)};
  const Input weights(weight.data(), 70);
  for (const SpmmOptions& options :
       {SpmmOptions{weights}, SpmmOptions{weights, scales}, SpmmOptions{.scales = scales},
        SpmmOptions{.scales = {scales.source}}}) {
    for (Floats* values : {&weight, &source, &target}) {
      for (float& value : *values) {
        value += 1;
        const Floats expected = problem.product(problem.graph(), options);
        for (int call = 0; call < 3; ++call) ASSERT_EQ(problem.product(graph, options), expected);
      }
    }
  }
}

TEST(KeptWeights, CountInTheGraphsBytesOnlyWhileTheyRecur) {
  const Weighted problem{50, 1000, 20};
  const Graph graph = problem.graph();
  const auto bytes_after = [&](std::int64_t seed) {
    problem.product(graph, {Input(fractions(1000, seed).data(), 1000)});
    return graph.bytes();
  };
  constexpr std::int64_t kEntry = 8000;  // a copy, and the same sorted
  const std::int64_t bare = bytes_after(0) - kEntry;
  EXPECT_EQ(bytes_after(1), bare + kEntry);
  for (const int seed : {1, 0, 1, 0, 2, 2}) EXPECT_EQ(bytes_after(seed), bare + 2 * kEntry);
  for (int seed = 10; seed < 20; ++seed) bytes_after(seed);
  EXPECT_EQ(graph.bytes(), bare);
}

TEST(KeptWeights, ThreadsShareAGraph) {
  const Weighted problem{100, 2000, 4};
  const Graph graph = problem.graph();
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      const Floats weight = fractions(2000, thread % 3);
      const Floats expected = problem.sorted_product(weight);
      for (int call = 0; call < 500; ++call) {
        ASSERT_EQ(problem.product(graph, {Input(weight.data(), 2000)}), expected);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(StagedOrder, IsThePermutationOnAnyNumberOfThreads) {
  for (const std::int32_t count : {1, 1000, 1 << 17, 300'007}) {
    std::vector<std::int32_t> ids(count);
    for (std::int64_t i = 0; i < count; ++i) ids[i] = static_cast<std::int32_t>(i * 7919 % count);
    for (const int threads : {1, 3}) {
      ThreadPool pool(threads);
      const StagedOrder order = stage_order({ids.data(), count}, pool);
      const Indices places = order.places.view();
      std::int64_t wrong = 0;
      for (std::int64_t i = 0; i < count; ++i) {
        wrong += places[i] - places[i] % order.chunk + order.picks[places[i]] != ids[i];
      }
      EXPECT_EQ(wrong, 0) << count << " ids on " << threads << " threads";
    }
  }
}

TEST(StagedOrder, NewWeightsGiveTheSameBits) {
  // Just enough to be staged, unless the cache is so large that the test would be slow.
  const std::int64_t edges = std::min<std::int64_t>(last_level_cache_bytes() / 16, 1 << 22) + 5;
  const Weighted problem{5000, edges, 1};
  const Graph graph = problem.graph();
  const Floats weight = fractions(edges + 2, 0);
  ThreadPool pool(3);
  for (int shift = 0; shift < 3; ++shift) {
    const SpmmOptions options = {Input(weight.data() + shift, edges)};
    EXPECT_TRUE(problem.product(graph, options, pool) == problem.product(problem.graph(), options));
  }
}

TEST(Spmm, RowsBeyondACoresOwnCache) {
  for (const std::int64_t width : {3, 12, 47}) {
    const std::int64_t nodes = second_level_cache_bytes() / (4 * width) + 1;
    Weighted problem{nodes, 12 * nodes, width};
    for (std::int64_t i = 0; i < nodes * width; ++i) problem.x[i] = static_cast<float>(i % 101);
    Floats weight(problem.edges);
    Floats expected(nodes * width);
    for (std::int64_t edge = 0; edge < problem.edges; ++edge) {
      weight[edge] = static_cast<float>(edge % 7);
      const float* from = &problem.x[problem.sources[edge] * width];
      float* to = &expected[problem.targets[edge] * width];
      for (std::int64_t i = 0; i < width; ++i) to[i] += weight[edge] * from[i];
    }
    EXPECT_TRUE(problem.product(problem.graph(), {Input(weight.data(), problem.edges)}) == expected)
        << "width " << width;
  }
}

}  // namespace
}  // namespace edgewise::testing
