#include "cases.h"

namespace edgewise::testing {
namespace {

using Scatter = EachIsa;
INSTANTIATE_TEST_SUITE_P(On, Scatter, ::testing::ValuesIn(available_isas()));

/// Checks every route to the same result.
void check_reduction(const ReductionCase& given) {
  const auto& [index, groups, dtype, width, reduce, batch] = given;
  SCOPED_TRACE(static_cast<int>(reduce));
  Values values = random_values(batch * std::ssize(index) * width, reduce == Reduce::mul ? 1 : 100);
  if (reduce == Reduce::mul) std::replace(values.begin(), values.end(), 0.0, 1.0);
  const Matrix src(values, dtype, width, batch);
  const Reduced expected = reduce_serially(values, index, groups, width, reduce, batch);
  for (const auto strategy : {ScatterStrategy::push, ScatterStrategy::pull}) {
    Matrix out(dtype, groups, width, batch);
    scatter(src.in(), index, reduce, out.out(), {.strategy = strategy});
    EXPECT_TRUE(out.matches(expected.values));
  }
  Matrix out(dtype, groups, width, batch);
  if (reduce == Reduce::min || reduce == Reduce::max) {
    Index arg(expected.arg.size(), -1);
    scatter(src.in(), std::vector<std::int32_t>(index.begin(), index.end()), reduce, out.out(),
            {arg.data()});
    EXPECT_TRUE(out.matches(expected.values));
    EXPECT_TRUE(arg == expected.arg);
  }
  if (std::is_sorted(index.begin(), index.end())) {
    out = Matrix(dtype, groups, width, batch);
    segment(src.in(), ptr_of(index, groups), reduce, out.out());
    EXPECT_TRUE(out.matches(expected.values));
  }
}

TEST_P(Scatter, EveryWidthAndDType) {
  std::ranges::for_each(every_width_and_dtype(), check_reduction);
}
TEST_P(Scatter, HubsAroundThePieceLength) { std::ranges::for_each(hubs(), check_reduction); }
TEST_P(Scatter, ManyRows) { std::ranges::for_each(many_rows(100'000), check_reduction); }

TEST_P(Scatter, BackwardSharesTiesAndSurvivesZeros) {
  const Index index = {0, 2, 0, 0, 2};
  const Values src = {4, 0, 4, 1, 5};
  const Values grad = {6, 7, 8};
  const auto backward = [&](Reduce reduce) {
    Values result(3);
    Values grad_src(5);
    scatter({src.data(), 5}, index, reduce, {result.data(), 3});
    reduce_backward({grad.data(), 3}, {src.data(), 5}, {result.data(), 3}, Groups::by_index(index),
                    reduce, {grad_src.data(), 5});
    return grad_src;
  };
  EXPECT_EQ(backward(Reduce::max), (Values{3, 0, 3, 0, 8}));
  EXPECT_EQ(backward(Reduce::min), (Values{0, 8, 0, 6, 0}));
  EXPECT_EQ(backward(Reduce::mul), (Values{24, 40, 24, 96, 0}));
}

TEST(Gather, CopiesRowsOfAnyLength) {
  const Index index = sorted(random_index(3000, 40));
  for (const std::int64_t width : kWidths) {
    const Values values = random_values(40 * width, 100);
    Values expected;
    for (const std::int64_t row : index) {
      expected.insert(expected.end(), values.begin() + row * width,
                      values.begin() + (row + 1) * width);
    }
    const Index ptr = ptr_of(index, 40);
    for (const Groups& groups : {Groups::by_index(index), Groups::by_ptr(ptr)}) {
      Matrix out(DType::float16, 3000, width);
      gather(Matrix(values, DType::float16, width).in(), groups, out.out());
      EXPECT_TRUE(out.matches(expected));
    }
  }
}

TEST(Reductions, AFailedCallWritesNothing) {
  for (const std::int64_t rows : {5, 100'000}) {
    const Matrix src(Values(rows * 2, 1), DType::float32, 2);
    Matrix out(DType::float32, 4, 2);
    const std::vector<char> before = out.bytes();
    for (const std::int64_t bad : {-1L, 4L, 1L << 32}) {
      Index index = random_index(rows, 4);
      index.back() = bad;
      for (const auto strategy : {ScatterStrategy::push, ScatterStrategy::pull}) {
        EXPECT_THROW(scatter(src.in(), index, Reduce::sum, out.out(), {.strategy = strategy}),
                     std::out_of_range);
      }
    }
    EXPECT_THROW(segment(src.in(), Index{0, 3, 2, 4, 5}, Reduce::sum, out.out()),
                 std::invalid_argument);
    EXPECT_THROW(segment(src.in(), Index{0, 1, 2, 3, rows + 1}, Reduce::sum, out.out()),
                 std::invalid_argument);
    EXPECT_THROW(segment(src.in(), Index{0, 1}, Reduce::sum, out.out()), std::invalid_argument);
    EXPECT_THROW(gather(src.in(), Groups::by_index(Index{0, 1, 2, rows}), out.out()),
                 std::out_of_range);
    EXPECT_THROW(scatter(Matrix(DType::float64, 1, 2).in(), Index{0}, Reduce::sum, out.out()),
                 TypeError);
    EXPECT_EQ(out.bytes(), before);
  }
}

}  // namespace
}  // namespace edgewise::testing
