#include <limits>

#include "edgewise/dropout.h"
#include "edgewise/nonzeros.h"
#include "support.h"

namespace edgewise::testing {
namespace {

class Features : public EachIsa {};
INSTANTIATE_TEST_SUITE_P(On, Features, ::testing::ValuesIn(available_isas()));

/// Small integers, of which about one in `ratio` is kept.
Values mostly_zero(std::int64_t count, std::int64_t ratio) {
  Values values = random_values(count, 9);
  const Index draws = random_index(count, ratio, 5);
  for (std::int64_t i = 0; i < count; ++i) values[i] = draws[i] == 0 ? values[i] : 0;
  return values;
}

TEST_P(Features, DropoutHasOneMaskForEveryDTypeDensityAndThreadCount) {
  constexpr Drops kDrops = {7, 0.25, 2};
  ThreadPool one(1);
  ThreadPool three(3);
  for (const std::int64_t count : {1, 15, 17, 4095, 4097, 70001}) {
    Matrix factors(Values(count, 1), DType::float64, 1);
    set_isa(available_isas().front());
    dropout(factors.in(), kDrops, factors.out(), one);
    set_isa(GetParam());
    for (const std::int64_t ratio : {1, 40}) {
      const Values x = mostly_zero(count, ratio);
      Values expected = x;
      for (std::int64_t i = 0; i < count; ++i) expected[i] *= factors[i];
      for (const DType dtype : std::span(kDTypes).first(4)) {
        Matrix given(x, dtype, 1);
        Matrix out(dtype, count, 1);
        EXPECT_EQ(looks_mostly_zero(given.in()), ratio > 1 && count > 1000);
        dropout(given.in(), kDrops, out.out(), three);
        EXPECT_TRUE(out.matches(expected));
        dropout(given.in(), kDrops, given.out(), three);
        EXPECT_TRUE(given.matches(expected));
      }
    }
  }
}

template <typename T>
struct Nonzeros {
  Index offsets;
  std::vector<std::int32_t> columns;
  std::vector<T> values;

  bool find(Input x) { return find_nonzeros(x, {offsets, columns}, values); }
  SparseMatrix matrix(std::int64_t width) const {
    return {{offsets, columns, width}, Input(values.data(), std::ssize(values))};
  }
};

template <typename T>
void check_products(std::int64_t rows, std::int64_t inputs, std::int64_t outputs, bool by_input) {
  const DType dtype = dtype_of<T>();
  Values x = mostly_zero(rows * inputs, 40);
  std::fill_n(x.begin() + inputs, inputs, 3);  // One row is full.
  const Values weight = random_values(inputs * outputs, 5, 3);
  const Values bias = random_values(outputs, 5, 4);
  const Values grad = random_values(rows * outputs, 5, 6);
  Values product(grad.size());
  Values gradient(weight.size());
  for (std::int64_t at = 0; at < rows * outputs; ++at) product[at] = bias[at % outputs];
  for (std::int64_t at = 0; at < rows * inputs; ++at) {
    for (std::int64_t o = 0; x[at] != 0 && o < outputs; ++o) {
      const std::int64_t place = by_input ? at % inputs * outputs + o : o * inputs + at % inputs;
      product[at / inputs * outputs + o] += x[at] * weight[place];
      gradient[place] += x[at] * grad[at / inputs * outputs + o];
    }
  }
  Nonzeros<T> found;
  ASSERT_TRUE(found.find(Matrix(x, dtype, inputs).in()));
  EXPECT_EQ(std::ssize(found.values), std::ssize(x) - std::ranges::count(x, 0));
  const WeightRows layout = by_input ? WeightRows::inputs : WeightRows::outputs;
  Matrix weights(weight, dtype, by_input ? outputs : inputs);
  Matrix out(dtype, rows, outputs);
  ASSERT_TRUE(nonzero_product(found.matrix(inputs), weights.in(), layout,
                              Matrix(bias, dtype, 1).in(), out.out()));
  EXPECT_TRUE(out.matches(product));
  Values turned(x.size());
  for (std::int64_t at = 0; at < rows * inputs; ++at)
    turned[at % inputs * rows + at / inputs] = x[at];
  ASSERT_TRUE(found.find(Matrix(turned, dtype, rows).in()));
  ASSERT_TRUE(nonzero_product_gradient(found.matrix(rows), Matrix(grad, dtype, outputs).in(),
                                       layout, weights.out()));
  EXPECT_TRUE(weights.matches(gradient));
}

TEST_P(Features, ProductsOnNonzeros) {
  for (const bool by_input : {false, true}) {
    check_products<float>(301, 1433, 7, by_input);
    check_products<float>(2500, 3, 33, by_input);
    check_products<double>(70, 5001, 18, by_input);
  }
}

TEST_P(Features, EveryChangeToAnElementIsSeen) {
  constexpr std::int64_t kWidth = 37;
  Values x = mostly_zero(120 * kWidth, 40);
  const Input matrix(x.data(), 120, kWidth);
  Nonzeros<double> found;
  ASSERT_TRUE(found.find(matrix));
  for (std::size_t at = 0; at < x.size(); ++at) {
    const std::size_t next = (at + 1) % x.size();
    const double before = std::exchange(x[at], x[at] == 0 ? 1e-310 : 0);
    ASSERT_FALSE(has_nonzeros(matrix, found.matrix(kWidth)));
    x[at] = before;
    std::swap(x[at], x[next]);
    ASSERT_EQ(has_nonzeros(matrix, found.matrix(kWidth)), x[at] == x[next]);
    std::swap(x[at], x[next]);
  }
}

TEST_P(Features, NonzerosAreRefusedWhereZerosMatter) {
  Nonzeros<float> found;
  EXPECT_FALSE(found.find(Matrix(mostly_zero(6400, 8), DType::float32, 64).in()));
  EXPECT_TRUE(found.offsets.empty());
  ASSERT_TRUE(found.find(Matrix(mostly_zero(6400, 40), DType::float32, 64).in()));
  for (const std::size_t place : {0, 190, 191}) {
    std::vector<float> grad(300);
    std::vector<float> weight(192);
    weight[place] = std::numeric_limits<float>::infinity();
    EXPECT_FALSE(nonzero_product_gradient(found.matrix(64), Input(weight.data(), 64, 3),
                                          WeightRows::inputs, Output(grad.data(), 100, 3)));
    weight[place] = std::numeric_limits<float>::quiet_NaN();
    EXPECT_FALSE(nonzero_product(found.matrix(64), Input(weight.data(), 64, 3), WeightRows::inputs,
                                 std::nullopt, Output(grad.data(), 100, 3)));
  }
}

}  // namespace
}  // namespace edgewise::testing
