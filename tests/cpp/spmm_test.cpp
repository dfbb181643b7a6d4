#include "graph/walk.h"
#include "runtime/memory.h"
#include "support.h"

namespace edgewise::testing {
namespace {

using MessagePassing = EachIsa;
INSTANTIATE_TEST_SUITE_P(On, MessagePassing, ::testing::ValuesIn(available_isas()));

struct Problem {
  Problem(GraphSize size, std::int64_t edges, std::int64_t width, std::int64_t heads)
      : size(size),
        width(width),
        heads(heads),
        sources(random_index(edges, size.sources, 3)),
        targets(random_index(edges, size.targets - 1, 4)),
        x(random_values(size.sources * width, 9, 5)),
        weight(heads > 0 ? random_values(edges * heads, 3, 6) : Values()) {}

  /// Calls body(edge, index into x, index into the result, index into weight) for each element.
  template <typename Body>
  void for_each_element(const Body& body) const {
    for (std::int64_t edge = 0; edge < std::ssize(sources); ++edge) {
      for (std::int64_t column = 0; column < width; ++column) {
        body(edge * width + column, sources[edge] * width + column, targets[edge] * width + column,
             edge * heads + column * heads / width);
      }
    }
  }

  Values messages() const {
    Values all(sources.size() * width);
    for_each_element(
        [&](auto i, auto from, auto, auto by) { all[i] = x[from] * (heads > 0 ? weight[by] : 1); });
    return all;
  }

  Values reduced(Reduce reduce) const {
    return reduce_serially(messages(), targets, size.targets, width, reduce).values;
  }

  Graph graph(IndexWidth index_width = IndexWidth::narrowest) const {
    return {sources, targets, size, default_executor(), index_width};
  }

  GraphSize size;
  std::int64_t width;
  std::int64_t heads;
  Index sources;
  Index targets;
  Values x;
  Values weight;
};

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
  for (const DType dtype : kDTypes) {
    for (const std::int64_t width : kWidths) {
      for (const std::int64_t heads : {0L, 1L, width})
        check_spmm({{9, 12}, 50, width, heads}, dtype);
      check_spmm({{9, 12}, 50, 3 * width, 3}, dtype);
    }
  }
}

TEST_P(MessagePassing, SpmmWithHubsAndWideIndices) {
  for (const IndexWidth index_width : {IndexWidth::narrowest, IndexWidth::wide}) {
    check_spmm({{50, 4}, 9000, 70, 2}, DType::float32, index_width);
    check_spmm({{700, 900}, 9000, 5, 5}, DType::bfloat16, index_width);
    check_spmm({{5, 3}, 0, 4, 0}, DType::float64, index_width);
  }
}

TEST_P(MessagePassing, SpmmEpilogue) {
  for (const DType dtype : kDTypes) {
    const Problem problem({10, 10}, 40, 19, 1);
    const Values scale = random_values(10, 3, 7);
    const Values addend = random_values(190, 50, 8);
    const Values bias = random_values(19, 50, 9);
    Values expected(190);
    const Values messages = problem.messages();
    problem.for_each_element([&](auto i, auto from, auto to, auto) {
      expected[to] += scale[to / 19] * scale[from / 19] * messages[i];
    });
    for (std::size_t i = 0; i < 190; ++i)
      expected[i] += scale[i / 19] * problem.x[i] + addend[i] + bias[i % 19];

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
  for (const Problem& problem : {Problem({9, 12}, 60, 66, 2), Problem({2, 3}, 5000, 3, 1)}) {
    const Values result = problem.reduced(Reduce::max);
    const Values messages = problem.messages();
    Values ties(result.size());
    problem.for_each_element(
        [&](auto i, auto, auto to, auto) { ties[to] += messages[i] == result[to]; });
    // A gradient equal to the number of ties gives each winner exactly 1.
    Values expected_x(problem.x.size());
    Values expected_weight(problem.weight.size());
    problem.for_each_element([&](auto i, auto from, auto to, auto by) {
      if (messages[i] != result[to]) return;
      expected_x[from] += problem.weight[by];
      expected_weight[by] += problem.x[from];
    });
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

void check_sddmm(const Problem& problem, DType dtype, IndexWidth index_width) {
  const Values b = random_values(problem.size.targets * problem.width, 9, 10);
  const auto edges = std::ssize(problem.sources);
  Values dots(edges * problem.heads);
  Values differences(edges * problem.width);
  problem.for_each_element([&](auto i, auto from, auto to, auto by) {
    dots[by] += problem.x[from] * b[to];
    differences[i] = problem.x[from] - b[to];
  });
  const auto run = [&](EdgeOp op, std::int64_t width) {
    Matrix out(dtype, edges, width);
    sddmm(problem.graph(index_width), Matrix(problem.x, dtype, problem.width).in(),
          Matrix(b, dtype, problem.width).in(), op, out.out());
    return out;
  };
  EXPECT_TRUE(run(EdgeOp::dot, problem.heads).matches(dots));
  EXPECT_TRUE(run(EdgeOp::sub, problem.width).matches(differences));
}

TEST_P(MessagePassing, Sddmm) {
  for (const DType dtype : kDTypes) {
    for (const std::int64_t width : kWidths) {
      check_sddmm({{9, 12}, 80, width, 1}, dtype, IndexWidth::narrowest);
      check_sddmm({{9, 12}, 80, 2 * width, 2}, dtype, IndexWidth::wide);
    }
    check_sddmm({{90, 700}, 5000, 40, 1}, dtype, IndexWidth::narrowest);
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
      Index totals(kNodes);
      for (std::size_t e = 0; e < problem.sources.size(); ++e)
        totals[problem.targets[e]] += problem.sources[e] % 11;
      const Buffer<float> out(kNodes * width);
      spmm(problem.graph(), {x.data(), kNodes, width}, Reduce::sum, {out.data(), kNodes, width});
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
    const auto run = [&](bool with_options) {
      const Buffer<float> out(kNodes * width);
      const SpmmOptions options = {Input(values.data(), kEdges), {per_node, per_node}, per_node, x};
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
    EXPECT_GT(graph.bytes(),
              bytes + 8 * kEdges);  // The sources and the edge ids, in the new order.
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
