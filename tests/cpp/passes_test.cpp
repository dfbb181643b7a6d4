#include "edgewise/passes.h"

#include <array>

#include "support.h"

namespace edgewise::testing {
namespace {

using passes::Op;
using passes::Reduction;
using Passes = EachIsa;

/// relu(a[target] * b[source] + e * matrix^T), of small integers, with a hub and empty targets.
struct GatedCase {
  static constexpr std::int64_t kNodes = 30;
  static constexpr std::int64_t kEdges = 2600;
  static constexpr std::int64_t kDepth = 3;

  std::int64_t width;
  Index sources = random_index(kEdges, kNodes, 1);
  Index targets = with_hub(random_index(kEdges, 4 * kNodes, 2));
  std::array<Values, 4> tables = {
      random_values(kNodes * width, 3, 3), random_values(kNodes* width, 3, 4),
      random_values(kEdges* kDepth, 2, 5), random_values(width* kDepth, 2, 6)};
  std::array<std::int64_t, 4> widths = {width, width, kDepth, kDepth};

  static Index with_hub(Index index) {
    for (std::int64_t& node : index) node = node < kNodes - 2 ? node : 7;
    return index;
  }

  std::vector<Matrix> matrices(DType dtype) const {
    std::vector<Matrix> found;
    found.reserve(tables.size());
    for (std::size_t i = 0; i < tables.size(); ++i) found.emplace_back(tables[i], dtype, widths[i]);
    return found;
  }

  passes::Pass pass(const std::vector<Matrix>& given, std::vector<passes::Result> results) const {
    return {kEdges,
            {{.op = Op::read, .width = width, .table = 0, .index = passes::kByTarget},
             {.op = Op::read, .width = width, .table = 1, .index = passes::kBySource},
             {.op = Op::read, .width = kDepth, .table = 2},
             {.op = Op::product, .width = width, .operands = {2}, .table = 3},
             {Op::mul, width, {0, 1}},
             {Op::add, width, {4, 3}},
             {Op::relu, width, {5}}},
            std::move(results),
            {given[0].in(), given[1].in(), given[2].in(), given[3].in()},
            {},
            Graph(sources, targets, {kNodes, kNodes})};
  }

  Values messages() const {
    Values rows(kEdges * width);
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      const std::int64_t edge = i / width;
      const std::int64_t c = i % width;
      rows[i] = tables[0][targets[edge] * width + c] * tables[1][sources[edge] * width + c];
      for (int k = 0; k < kDepth; ++k)
        rows[i] += tables[2][edge * kDepth + k] * tables[3][c * kDepth + k];
      rows[i] = std::max(rows[i], 0.0);
    }
    return rows;
  }

  /// Of the sum at the targets.
  std::array<Values, 4> gradients(const Values& grad) const {
    std::array<Values, 4> found;
    for (std::size_t i = 0; i < tables.size(); ++i) found[i].resize(tables[i].size());
    const Values rows = messages();
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      const std::int64_t edge = i / width;
      const std::int64_t c = i % width;
      const std::int64_t target = targets[edge] * width + c;
      const std::int64_t source = sources[edge] * width + c;
      const double g = rows[i] > 0 ? grad[target] : 0;
      found[0][target] += g * tables[1][source];
      found[1][source] += g * tables[0][target];
      for (int k = 0; k < kDepth; ++k) {
        found[2][edge * kDepth + k] += g * tables[3][c * kDepth + k];
        found[3][c * kDepth + k] += g * tables[2][edge * kDepth + k];
      }
    }
    return found;
  }
};

constexpr std::int64_t kPassWidths[] = {1, 3, 16, 47, 131};

TEST_P(Passes, ReduceAsSerialCodeDoes) {
  ThreadPool pool(3);
  for (const std::int64_t width : kPassWidths) {
    const GatedCase test = {width};
    const Values rows = test.messages();
    for (const DType dtype : {DType::float32, DType::float64}) {
      const std::vector<Matrix> tables = test.matrices(dtype);
      std::vector<Matrix> out(4, Matrix(dtype, GatedCase::kNodes, width));
      Matrix each(dtype, GatedCase::kEdges, width);
      const passes::Evaluated results[] = {
          {out[0].out()}, {out[1].out()}, {out[2].out(), out[3].out()}, {each.out()}};
      passes::evaluate(test.pass(tables, {{6, Reduction::sum},
                                          {6, Reduction::min},
                                          {6, Reduction::max},
                                          {6, Reduction::each}}),
                       results, pool);
      EXPECT_TRUE(each.matches(rows));
      for (int i = 0; const Reduce reduce : {Reduce::sum, Reduce::min, Reduce::max}) {
        EXPECT_TRUE(out[i++].matches(
            reduce_serially(rows, test.targets, GatedCase::kNodes, width, reduce).values));
      }
    }
  }
}

TEST_P(Passes, GiveTheGradientsOfSerialCode) {
  ThreadPool pool(3);
  for (const std::int64_t width : kPassWidths) {
    const GatedCase test = {width};
    const Values grad = random_values(GatedCase::kNodes * width, 2, 7);
    const std::array<Values, 4> expected = test.gradients(grad);
    for (const DType dtype : {DType::float32, DType::float64}) {
      const std::vector<Matrix> tables = test.matrices(dtype);
      std::vector<Matrix> found = tables;
      const Matrix given(grad, dtype, width);
      const passes::Feedback feedback[] = {{given.in()}};
      const std::optional<Output> out[] = {found[0].out(), found[1].out(), found[2].out(),
                                           found[3].out()};
      EXPECT_EQ(
          passes::differentiate(test.pass(tables, {{6, Reduction::sum}}), feedback, out, pool),
          std::vector<bool>(4, true));
      for (std::size_t i = 0; i < found.size(); ++i)
        EXPECT_TRUE(found[i].matches(expected[i])) << i;
    }
  }
}

TEST(PassChecks, RefuseWhatWouldBeReadOutOfBounds) {
  const GatedCase test = {4};
  const std::vector<Matrix> tables = test.matrices(DType::float32);
  Matrix sums(DType::float32, GatedCase::kNodes, 4);
  const passes::Evaluated out[] = {{sums.out()}};
  passes::Pass pass = test.pass(tables, {{6, Reduction::sum}});
  pass.tables[1].values.rows = 5;
  EXPECT_THROW(passes::evaluate(pass, out), std::out_of_range);
  EXPECT_THROW(passes::evaluate(test.pass(tables, {{6, Reduction::each}}), out),
               std::invalid_argument);
  EXPECT_THROW(passes::evaluate(test.pass(tables, {{6, Reduction::squares}}), out),
               std::invalid_argument);
}

INSTANTIATE_TEST_SUITE_P(Isas, Passes, ::testing::ValuesIn(available_isas()));

}  // namespace
}  // namespace edgewise::testing
