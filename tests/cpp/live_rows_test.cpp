#include "edgewise/live_rows.h"

#include "support.h"

namespace edgewise::testing {
namespace {

TEST(LiveRows, SeeAnyColumnAndIgnoreTheSignOfZero) {
  constexpr std::int64_t kRows = 200;
  for (const DType dtype : {DType::float32, DType::float64, DType::float16, DType::bfloat16}) {
    for (const std::int64_t width : kWidths) {
      Values values(kRows * width, -0.0);
      Index expected;
      for (std::int64_t row = 3; row < kRows; row += 7) {
        values[row * width + (row % 2 == 0 ? width - 1 : row % width)] = -2;
        expected.push_back(row);
      }
      Index rows;
      ASSERT_TRUE(find_live_rows(Matrix(values, dtype, width).in(), 0.5, rows));
      EXPECT_EQ(rows, expected) << "width " << width;
    }
  }
}

TEST(LiveRows, LeaveADenseGradientAlone) {
  const Matrix grad(Values(900, 1), DType::float32, 3);
  Index rows;
  EXPECT_FALSE(find_live_rows(grad.in(), 0.9, rows));
  const Graph graph(random_index(500, 300, 1), random_index(500, 300, 2), {300, 300});
  EXPECT_FALSE(few_edges_seem_live(graph, grad.in(), 0.9));
}

TEST(LiveRows, SelectTheEdgesIntoThem) {
  constexpr std::int64_t kNodes = 50'000;
  const Index sources = random_index(100'000, kNodes, 1);
  const Index targets = random_index(100'000, kNodes, 2);
  Values grad(kNodes);
  for (std::int64_t node = 0; node < kNodes; node += 9) grad[node] = NAN;
  Index expected_ids;
  for (std::int64_t edge = 0; edge < std::ssize(targets); ++edge) {
    if (targets[edge] % 9 == 0) expected_ids.push_back(edge);
  }
  Index expected_ends;
  for (const Index* side : {&sources, &targets}) {
    for (const std::int64_t edge : expected_ids) expected_ends.push_back((*side)[edge]);
  }
  for (const IndexWidth width : {IndexWidth::narrowest, IndexWidth::wide}) {
    const Graph graph(sources, targets, {kNodes, kNodes}, default_executor(), width);
    std::vector<std::uint8_t> marks(kNodes);
    EXPECT_TRUE(few_edges_seem_live(graph, {grad.data(), kNodes}, 0.4));
    EXPECT_EQ(mark_live_targets(graph, {grad.data(), kNodes}, marks), std::ssize(expected_ids));
    Index ids;
    Index ends;
    edges_into(graph, marks, ids, ends);
    EXPECT_EQ(ids, expected_ids);
    EXPECT_EQ(ends, expected_ends);
    marks.pop_back();
    EXPECT_THROW(edges_into(graph, marks, ids, ends), std::invalid_argument);
  }
}

}  // namespace
}  // namespace edgewise::testing
