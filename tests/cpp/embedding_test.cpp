// The scores of walks, and the steps that train a table.
#include <set>

#include "edgewise/adam.h"
#include "edgewise/skip_gram.h"
#include "support.h"

namespace edgewise::testing {
namespace {

class Embeddings : public EachIsa {};
INSTANTIATE_TEST_SUITE_P(On, Embeddings, ::testing::ValuesIn(available_isas()));

void check_walk_scores(const Index& walks, std::int64_t length, std::int64_t nodes,
                       std::int64_t width, DType dtype) {
  const std::int64_t count = std::ssize(walks) / length;
  const Values table = random_values(nodes * width, 3);
  const Values grad = random_values(count * (length - 1), 2, 5);
  Values scores(grad.size());
  Values grad_table(table.size());
  for (std::int64_t pair = 0; pair < std::ssize(grad); ++pair) {
    const std::int64_t first = pair / (length - 1) * length;
    const std::int64_t a = walks[first] * width;
    const std::int64_t b = walks[first + 1 + pair % (length - 1)] * width;
    for (std::int64_t column = 0; column < width; ++column) {
      scores[pair] += table[a + column] * table[b + column];
      grad_table[a + column] += grad[pair] * table[b + column];
      grad_table[b + column] += grad[pair] * table[a + column];
    }
  }
  ThreadPool pool(3);
  const Matrix given(table, dtype, width);
  Matrix out(dtype, count, length - 1);
  Matrix back(dtype, nodes, width);
  walk_scores(given.in(), walks, out.out(), pool);
  walk_scores_backward(Matrix(grad, dtype, length - 1).in(), given.in(), walks, back.out(), pool);
  EXPECT_TRUE(out.matches(scores));
  EXPECT_TRUE(back.matches(grad_table));
}

TEST_P(Embeddings, WalkScoresMatchBruteForce) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const std::int64_t width : kWidths) {
      for (const std::int64_t length : {2, 5}) {
        check_walk_scores(random_index(length * 13, 40), length, 40, width, dtype);
      }
    }
    check_walk_scores({}, 3, 4, 2, dtype);
    check_walk_scores({0, 0, 1, 1, 1, 3}, 3, 4, 2, dtype);
  }
}

TEST_P(Embeddings, ManyWalksMeetAtAHub) {
  Index walks = random_index(70000, 300);
  for (std::size_t i = 0; i < walks.size(); i += 3) walks[i] = 7;
  check_walk_scores(walks, 7, 300, 5, DType::float32);
}

TEST(WalkScores, RefuseBadWalks) {
  const Matrix table(Values(6), DType::float32, 2);
  Matrix out(DType::float32, 1, 2);
  EXPECT_THROW(walk_scores(table.in(), Index{0, 3, 1}, out.out()), std::out_of_range);
  EXPECT_THROW(walk_scores(table.in(), Index{0, 1}, out.out()), std::invalid_argument);
}

TEST(DistinctValues, ComeAsFirstSeenHoweverSparse) {
  for (const std::int64_t bound : {1LL, 50LL, 2000LL, 100000LL, 1LL << 50}) {
    for (const std::int64_t count : {0, 1, 300}) {
      Index index = random_index(count, bound);
      if (count > 1) index.back() = index.front();
      Index expected;
      for (const std::int64_t value : index) {
        if (std::ranges::count(expected, value) == 0) expected.push_back(value);
      }
      Index values;
      Index places(count);
      distinct_values(index, bound, values, places.data());
      ASSERT_EQ(values, expected);
      for (std::int64_t i = 0; i < count; ++i) ASSERT_EQ(values.at(places[i]), index[i]);
    }
  }
  Index values;
  Index places(1);
  EXPECT_THROW(distinct_values(Index{-1}, 4, values, places.data()), std::out_of_range);
}

constexpr AdamOptions kLargeSteps = {0.1, 0.8, 0.9, 0.01, true};

template <typename T>
struct Trained {
  explicit Trained(std::int64_t rows, std::int64_t width = 1) : rows(rows), width(width) {
    for (const double value : random_values(rows * width, 9)) {
      values.push_back(static_cast<T>(value));
      grad.push_back(static_cast<T>(value * value / 8 - 3));
      mean.push_back(static_cast<T>(value / 4));
      square.push_back(static_cast<T>(value + 10));
      peak.push_back(9);
    }
  }

  Output of(std::vector<T>& array) const { return {array.data(), rows, width}; }
  AdamParameter parameter(bool has_peak) {
    return {of(values),  {grad.data(), rows, width},
            of(mean),    of(square),
            {&steps, 1}, has_peak ? std::optional(of(peak)) : std::nullopt};
  }

  std::int64_t rows;
  std::int64_t width;
  std::vector<T> values, grad, mean, square, peak;
  T steps = 2;
};

template <typename T>
void check_dense_step(WeightDecay decay, bool has_peak, double tolerance) {
  std::vector<Trained<T>> all;
  for (const std::int64_t size : {0, 1, 33, 70001, 0, 15, 0}) all.emplace_back(size);
  const std::vector<Trained<T>> before = all;
  std::vector<AdamParameter> parameters;
  parameters.reserve(all.size());
  for (Trained<T>& each : all) parameters.push_back(each.parameter(has_peak));
  ThreadPool pool(3);
  adam_step(parameters, kLargeSteps, decay, pool);
  for (std::size_t which = 0; which < all.size(); ++which) {
    const Trained<T>& old = before[which];
    const Trained<T>& now = all[which];
    EXPECT_EQ(now.steps, 3);
    double error = 0;
    for (std::int64_t i = 0; i < old.rows; ++i) {
      const double grad = -old.grad[i] + (decay.is_decoupled ? 0 : decay.rate * old.values[i]);
      const double mean = 0.8 * old.mean[i] + 0.2 * grad;
      const double square = 0.9 * old.square[i] + 0.1 * grad * grad;
      const double peak = has_peak ? std::max(square, 9.0) : square;
      const double value = old.values[i] * (decay.is_decoupled ? 1 - 0.1 * decay.rate : 1) -
                           0.1 * mean / (1 - 0.512) / (std::sqrt(peak / (1 - 0.729)) + 0.01);
      error += std::abs(now.values[i] - value) + std::abs(now.mean[i] - mean) +
               std::abs(now.square[i] - square) + std::abs(now.peak[i] - (has_peak ? peak : 9));
    }
    EXPECT_LE(error, tolerance * static_cast<double>(old.rows));
  }
}

TEST_P(Embeddings, AdamMatchesItsDefinition) {
  check_dense_step<float>({}, false, 3e-6);
  check_dense_step<float>({0.3, true}, true, 3e-6);
  check_dense_step<double>({0.3, false}, true, 1e-13);
  check_dense_step<double>({0.3, true}, false, 1e-13);
}

TEST_P(Embeddings, SparseAdamAddsRepeatsAndSkipsOtherRows) {
  for (const std::int64_t width : {1, 33}) {
    constexpr std::int64_t kRows = 3000;
    const Index rows = random_index(kRows, kRows);
    Trained<double> now(kRows, width);
    const Trained<double> old = now;
    const SparseAdamParameter parameter = {
        now.of(now.values), rows, {now.grad.data(), kRows, width}, now.of(now.mean),
        now.of(now.square), 3};
    ThreadPool pool(3);
    sparse_adam_step({&parameter, 1}, kLargeSteps, pool);
    Values grad(old.grad.size());
    for (std::int64_t i = 0; i < kRows * width; ++i) {
      grad[rows[i / width] * width + i % width] -= old.grad[i];
    }
    const std::set<std::int64_t> touched(rows.begin(), rows.end());
    for (std::int64_t i = 0; i < kRows * width; ++i) {
      const double share = touched.contains(i / width) ? 1 : 0;
      const double mean = old.mean[i] + share * 0.2 * (grad[i] - old.mean[i]);
      const double square = old.square[i] + share * 0.1 * (grad[i] * grad[i] - old.square[i]);
      const double step = 0.1 * std::sqrt(1 - 0.729) / (1 - 0.512);
      ASSERT_NEAR(now.mean[i], mean, 1e-12);
      ASSERT_NEAR(now.square[i], square, 1e-12);
      ASSERT_NEAR(now.values[i], old.values[i] - share * step * mean / (std::sqrt(square) + 0.01),
                  1e-12);
    }
  }
}

TEST(Adam, WritesNothingIfAnyParameterIsRefused) {
  Trained<float> first(4);
  Trained<float> second(4);
  const Trained<float> old = first;
  std::array parameters = {first.parameter(false), second.parameter(false)};
  parameters[1].mean = first.of(first.values);
  EXPECT_THROW(adam_step(parameters, {}), std::invalid_argument);
  parameters[1] = second.parameter(false);
  parameters[1].grad.data = first.mean.data();
  EXPECT_THROW(adam_step(parameters, {}), std::invalid_argument);
  const Index outside = {0, 1, 4, 2};
  const AdamParameter& table = parameters[0];
  const SparseAdamParameter sparse = {table.values, outside,           table.grad,
                                      table.mean,   table.mean_square, 1};
  EXPECT_THROW(sparse_adam_step({&sparse, 1}, {}), std::out_of_range);
  EXPECT_EQ(first.values, old.values);
  EXPECT_EQ(first.steps, 2);

  parameters[1].grad = parameters[0].grad;  // Arrays that are only read may be shared.
  adam_step(parameters, {});
  EXPECT_EQ(first.values, second.values);
}

}  // namespace
}  // namespace edgewise::testing
