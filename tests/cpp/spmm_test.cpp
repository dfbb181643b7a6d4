#include "cases.h"
#include "graph/walk.h"
#include "runtime/memory.h"

namespace edgewise::testing {
namespace {

using MessagePassing = EachIsa;
INSTANTIATE_TEST_SUITE_P(On, MessagePassing, ::testing::ValuesIn(available_isas()));

void check_spmm(const Problem& problem, DType dtype,
                IndexWidth index_width = IndexWidth::narrowest) {
  const Graph graph = problem.graph(index_width);
  const Matrix x(problem.x, dtype, problem.width);
  const Matrix weight(problem.weight, dtype, std::max<std::int64_t>(problem.heads, 1));
  SpmmOptions options;
  if (problem.heads > 0) options.weight = weight.in();
  for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::min, Reduce::max}) {
    Matrix out(dtype, problem.size.targets, problem.width);
    spmm(graph, x.in(), reduce, out.out(), options);
    EXPECT_TRUE(out.matches(problem.reduced(reduce))) << problem.heads << " heads";
  }
}

TEST_P(MessagePassing, SpmmOfEveryWidthAndDType) {
  for (const Problem& problem : spmm_of_every_width()) {
    for (const DType dtype : kDTypes) check_spmm(problem, dtype);
  }
}

TEST_P(MessagePassing, SpmmWithHubsAndWideIndices) {
  for (const IndexWidth index_width : {IndexWidth::narrowest, IndexWidth::wide}) {
    for (const auto& [problem, dtype] : spmm_with_hubs()) check_spmm(problem, dtype, index_width);
  }
}

TEST_P(MessagePassing, SpmmEpilogue) {
  const auto [problem, scale, addend, bias, expected] = EpilogueCase(19);
  for (const DType dtype : kDTypes) {
    const Matrix scales(scale, accumulator_of(dtype), 1);
    Matrix out(dtype, 10, 19);
    spmm(problem.graph(), Matrix(problem.x, dtype, 19).in(), Reduce::sum, out.out(),
         {Matrix(problem.weight, dtype, 1).in(),
          {scales.in(), scales.in()},
          scales.in(),
          Matrix(addend, dtype, 19).in(),
          Matrix(bias, dtype, 19).in()});
    EXPECT_TRUE(out.matches(expected));
  }
}

TEST_P(MessagePassing, ExtremeBackward) {
  for (const auto& [problem, result, ties, expected_x, expected_weight] : ExtremeCase::all()) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      Matrix grad_x(dtype, problem.size.sources, problem.width);
      Matrix grad_weight(dtype, std::ssize(problem.sources), problem.heads);
      spmm_extreme_backward(problem.graph(), Matrix(ties, dtype, problem.width).in(),
                            Matrix(problem.x, dtype, problem.width).in(),
                            Matrix(problem.weight, dtype, problem.heads).in(),
                            Matrix(result, dtype, problem.width).in(), grad_x.out(),
                            grad_weight.out());
      EXPECT_TRUE(grad_x.matches(expected_x));
      EXPECT_TRUE(grad_weight.matches(expected_weight));
    }
  }
}

void check_spmm_arg(Problem problem, DType dtype) {
  const auto [sources, targets] = problem.size;
  problem.targets = sorted(problem.targets);
  const Index ptr = ptr_of(problem.targets, targets);
  const Matrix x(problem.x, dtype, problem.width);
  const Matrix weight(problem.weight, dtype, 1);
  for (const Reduce reduce : {Reduce::min, Reduce::max}) {
    const Reduced expected =
        reduce_serially(problem.messages(), problem.targets, targets, problem.width, reduce);
    Matrix out(dtype, targets, problem.width);
    Index arg(expected.arg.size());
    spmm_arg({ptr, problem.sources, sources}, x.in(),
             problem.heads > 0 ? std::optional(weight.in()) : std::nullopt, reduce, out.out(),
             arg.data());
    EXPECT_TRUE(out.matches(expected.values));
    EXPECT_EQ(arg, expected.arg);
  }
}

TEST_P(MessagePassing, SpmmArgNamesTheFirstWinner) {
  for (const DType dtype : kDTypes) {
    for (const std::int64_t heads : {0, 1}) {
      for (const std::int64_t width : kWidths) check_spmm_arg({{9, 12}, 50, width, heads}, dtype);
      check_spmm_arg({{5000, 4}, 9000, 19, heads}, dtype);
      check_spmm_arg({{5, 3}, 0, 4, heads}, dtype);
    }
  }
}

TEST_P(MessagePassing, SpmmArgComparesRoundedProducts) {
  // 17 * 17 is one more than 16 * 18, but bfloat16 holds them as the same.
  Matrix out(DType::bfloat16, 1, 1);
  std::int64_t arg = -1;
  spmm_arg({Index{0, 2}, Index{0, 1}, 2}, Matrix({16, 17}, DType::bfloat16, 1).in(),
           Matrix({18, 17}, DType::bfloat16, 1).in(), Reduce::max, out.out(), &arg);
  EXPECT_EQ(out[0], 288);
  EXPECT_EQ(arg, 0);
}

TEST(Spmm, ArgRefusesBadRows) {
  const Matrix x(DType::float32, 2, 1);
  Matrix out(DType::float32, 1, 1);
  const auto call = [&](const Index& ptr, const Index& sources, Reduce reduce) {
    std::int64_t arg = 0;
    spmm_arg({ptr, sources, 2}, x.in(), {}, reduce, out.out(), &arg);
  };
  EXPECT_THROW(call({0, 1}, {2}, Reduce::max), std::out_of_range);
  EXPECT_THROW(call({0, 2}, {1}, Reduce::max), std::invalid_argument);
  EXPECT_THROW(call({0, 1, 1}, {1}, Reduce::max), std::invalid_argument);
  EXPECT_THROW(call({0, 1}, {1}, Reduce::sum), std::invalid_argument);
}

TEST_P(MessagePassing, Sddmm) {
  for (const SddmmCase& given : SddmmCase::all()) {
    const Problem& problem = given.problem;
    const Graph graph = problem.graph(problem.heads > 1 ? IndexWidth::wide : IndexWidth::narrowest);
    for (const DType dtype : kDTypes) {
      const auto run = [&](EdgeOp op, std::int64_t width) {
        Matrix out(dtype, std::ssize(problem.sources), width);
        sddmm(graph, Matrix(problem.x, dtype, problem.width).in(),
              Matrix(given.b, dtype, problem.width).in(), op, out.out());
        return out;
      };
      EXPECT_TRUE(run(EdgeOp::dot, problem.heads).matches(given.dots));
      EXPECT_TRUE(run(EdgeOp::sub, problem.width).matches(given.differences));
    }
  }
}

TEST(Spmm, FeaturesLargerThanTheCache) {
  constexpr std::int64_t kNodes = 60'000;
  for (const std::int64_t degree : {2, 13}) {
    for (const std::int64_t width : {176, 173}) {
      const Problem problem({kNodes, kNodes}, kNodes * degree, width, 0);
      // Every row of x is a multiple of one pattern, which keeps the oracle quick.
      std::vector<float> x(kNodes * width);
      for (std::int64_t i = 0; i < std::ssize(x); ++i)
        x[i] = static_cast<float>(i / width % 11 * (1 + i % width));
      const std::vector<float> twos(kNodes, 2);
      Index totals(kNodes);
      for (std::int64_t node = 0; node < kNodes; ++node) totals[node] = 2 * (node % 11);
      for (std::size_t e = 0; e < problem.sources.size(); ++e)
        totals[problem.targets[e]] += problem.sources[e] % 11;
      const Buffer<float> out(kNodes * width);
      spmm(problem.graph(), {x.data(), kNodes, width}, Reduce::sum, {out.data(), kNodes, width},
           {.self_scale = Input(twos.data(), kNodes)});
      std::int64_t wrong = 0;
      for (std::int64_t i = 0; i < out.size(); ++i) {
        wrong += out[i] != static_cast<float>(totals[i / width] * (1 + i % width));
      }
      EXPECT_EQ(wrong, 0) << "degree " << degree << ", width " << width;
    }
  }
}

TEST(Spmm, AReorderedGraphGivesTheSameBits) {
  // Shuffled communities of 500 nodes, and one hub.
  constexpr std::int64_t kNodes = 40'000;
  constexpr std::int64_t kEdges = 400'000;
  Index targets = random_index(kEdges, kNodes, 1);
  Index sources = random_index(kEdges, 500, 2);
  for (std::int64_t e = 0; e < kEdges; ++e) {
    if (e % 50 == 0) targets[e] = 77;
    sources[e] = sources[e] * 80 + targets[e] % 80;
  }
  const std::int64_t wide = last_level_cache_bytes() / 2 / kNodes / 64 * 16 + 16;
  for (const std::int64_t width : {std::int64_t{1}, std::int64_t{6}, std::int64_t{16}, wide}) {
    std::vector<float> values(std::max(kNodes * width, kEdges));
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = 1 / static_cast<float>(1 + i % 1009);
    const Input x(values.data(), kNodes, width);
    const Input per_node(values.data(), kNodes);
    const Graph graph(sources, targets, {kNodes, kNodes});
    // A weight would have the order by degree built at the first call.
    const auto weight = width == wide ? std::optional(Input(values.data(), kEdges)) : std::nullopt;
    const auto run = [&](bool with_options) {
      const Buffer<float> out(kNodes * width);
      const SpmmOptions options = {weight, {per_node, per_node}, per_node, x};
      spmm(graph, x, with_options ? Reduce::mean : Reduce::max, {out.data(), kNodes, width},
           with_options ? options : SpmmOptions{});
      return std::vector<float>(out.data(), out.data() + out.size());
    };
    const auto first = std::pair(run(false), run(true));
    const std::int64_t bytes = graph.bytes();
    const RowOrder order = width == wide ? RowOrder::by_community : RowOrder::by_degree;
    for (int i = 0; i < 8; ++i) Walk::of(graph, order, default_executor());
    ASSERT_EQ(Walk::of(graph, order, default_executor()).order, order);
    EXPECT_TRUE(first == std::pair(run(false), run(true))) << "width " << width;
    EXPECT_GT(graph.bytes(), bytes + 4 * kEdges);  // The sources, in the new order.
  }
}

TEST(Spmm, AGraphWithoutCommunitiesKeepsItsOrder) {
  const Graph graph = Problem({30'000, 30'000}, 300'000, 1, 0).graph();
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(Walk::of(graph, RowOrder::by_community, default_executor()).order, RowOrder::by_id);
  }
}

TEST(Spmm, RefusesMismatchedArrays) {
  const Graph graph(Index{6}, Index{0}, {7, 1});
  Matrix out(DType::float32, 1, 4);
  const auto call = [&](const Matrix& x, const SpmmOptions& options) {
    spmm(graph, x.in(), Reduce::sum, out.out(), options);
  };
  const Matrix x(DType::float32, 7, 4);
  EXPECT_THROW(call({DType::float32, 5, 4}, {}), std::invalid_argument);
  EXPECT_THROW(call({DType::float64, 7, 4}, {}), TypeError);
  EXPECT_THROW(call(x, {Matrix(DType::float32, 2, 1).in()}), std::invalid_argument);
  EXPECT_THROW(call(x, {Matrix(DType::float32, 1, 3).in()}), std::invalid_argument);
  EXPECT_THROW(call(x, {.bias = Matrix(DType::float32, 1, 3).in()}), std::invalid_argument);
}

}  // namespace
}  // namespace edgewise::testing
