#include "edgewise/combination.h"

#include <limits>
#include <numeric>

#include "support.h"

namespace edgewise::testing {
namespace {

using Combinations = EachIsa;
using Flags = std::vector<std::uint8_t>;

constexpr DType kCombinedTypes[] = {DType::float32, DType::float64};

/// Small integers, of which about one in `sparseness` is left.
Values thinned_values(std::int64_t count, std::int64_t sparseness, std::uint64_t seed) {
  Values values = random_values(count, 3, seed);
  const Index draws = random_index(count, sparseness, seed + 100);
  for (std::int64_t i = 0; i < count; ++i) values[i] *= draws[i] == 0 ? 1 : 0;
  return values;
}

Values transposed_values(const Values& values, std::int64_t width) {
  const std::int64_t rows = std::ssize(values) / width;
  Values out(values.size());
  for (std::int64_t i = 0; i < std::ssize(values); ++i)
    out[i % width * rows + i / width] = values[i];
  return out;
}

Values serial_product(const Values& left, const Values& right, std::int64_t depth) {
  const std::int64_t width = std::ssize(right) / depth;
  Values out(std::ssize(left) / depth * width);
  for (std::int64_t i = 0; i < std::ssize(left); ++i) {
    const double* const from = &right[i % depth * width];
    double* const to = &out[i / depth * width];
    const double factor = left[i];
    for (std::int64_t j = 0; j < width; ++j) to[j] += factor * from[j];
  }
  return out;
}

Index every_other(std::int64_t count) {
  Index places(count);
  for (std::int64_t i = 0; i < count; ++i) places[i] = 2 * i + 1;
  return places;
}

TEST_P(Combinations, MultipliesAndPairsPickedRows) {
  constexpr std::int64_t kRows = 71;
  const Index places = every_other(kRows);
  int turn = 0;
  for (const DType dtype : kCombinedTypes) {
    for (const std::int64_t inputs : {1, 7, 33, 64, 131}) {
      for (const std::int64_t outputs : {1, 7, 31, 32, 47, 56, 70}) {
        const Values x = thinned_values(2 * kRows * inputs, ++turn % 2 == 0 ? 1 : 5, 1);
        const Values matrix = random_values(inputs * outputs, 3, 2);
        const Values others = thinned_values(kRows * outputs, turn % 3 == 0 ? 6 : 1, 3);
        Values picked;
        for (const std::int64_t row : places) {
          picked.insert(picked.end(), &x[row * inputs], x.data() + (row + 1) * inputs);
        }
        const bool by_input = turn % 4 < 2;
        const Matrix given(x, dtype, inputs);
        const Matrix paired(others, dtype, outputs);
        const Matrix weights = by_input ? Matrix(matrix, dtype, outputs)
                                        : Matrix(transposed_values(matrix, outputs), dtype, inputs);
        Matrix out(dtype, kRows, outputs);
        Matrix pairing(dtype, inputs, outputs);
        const Term terms[] = {{.x = given.in(),
                               .matrix = weights.in(),
                               .is_matrix_by_input = by_input,
                               .places = places,
                               .pairing = Pairing{paired.in(), std::nullopt, pairing.out()}}};
        ASSERT_TRUE(combine({kRows, terms}, out.out()));
        ASSERT_TRUE(out.matches(serial_product(picked, matrix, inputs)));
        ASSERT_TRUE(
            pairing.matches(serial_product(transposed_values(picked, inputs), others, kRows)));
      }
    }
  }
}

TEST_P(Combinations, SumsLiveNeighboursWithAHubAndSpreadsRows) {
  constexpr std::int64_t kSources = 40;
  constexpr std::int64_t kTargets = 150;
  for (const std::int64_t width : {1, 2, 3, 7, 8, 16, 24, 31, 33, 47, 56, 64, 100, 131}) {
    const DType dtype = kCombinedTypes[width % 3 == 1 ? 1 : 0];
    const std::int64_t edges = width == 3 ? 70000 : width == 33 ? 9500 : 300;
    const Index sources = random_index(edges, kSources, 4);
    Index targets = random_index(edges, kTargets, 5);
    std::fill(targets.begin() + 200, targets.end(), 70);
    const Values x = random_values(kSources * width, 3);
    const Values weight = random_values(edges, 2, 6);
    const Values source_scale = random_values(kSources, 2, 7);
    const Values target_scale = random_values(kTargets, 2, 8);
    const Index places = every_other(kSources);
    Flags live(kSources);
    for (std::int64_t i = 0; i < kSources; ++i) live[i] = i % 3 != 0 ? 1 : 0;

    Values expected(kTargets * width);
    Flags reached(kTargets);
    for (std::int64_t e = 0; e < edges; ++e) {
      if (live[sources[e]] == 0) continue;
      reached[targets[e]] = 1;
      const double factor = weight[e] * source_scale[sources[e]] * target_scale[targets[e]];
      for (std::int64_t k = 0; k < width; ++k) {
        expected[targets[e] * width + k] += factor * x[sources[e] * width + k];
      }
    }
    const Values aggregate = expected;
    for (std::int64_t i = 0; i < std::ssize(x); ++i) {
      expected[places[i / width] * width + i % width] += live[i / width] * x[i];
    }

    const Matrix given(x, dtype, width);
    const Matrix factors[] = {
        {weight, dtype, 1}, {source_scale, dtype, 1}, {target_scale, dtype, 1}};
    Matrix out(dtype, kTargets, width);
    Matrix kept(Values(kTargets * width), dtype, width);
    Flags flags(kTargets, 7);
    const Neighbours neighbours = {Graph(sources, targets, {kSources, kTargets}),
                                   false,
                                   factors[0].in(),
                                   {factors[1].in(), factors[2].in()}};
    const Term terms[] = {{.x = given.in(),
                           .neighbours = neighbours,
                           .live = live,
                           .kept = KeptRows{kept.out(), flags}},
                          {.x = given.in(), .places = places, .spreads = true, .live = live}};
    ASSERT_TRUE(combine({kTargets, terms}, out.out()));
    ASSERT_TRUE(out.matches(expected));
    ASSERT_TRUE(kept.matches(aggregate));
    ASSERT_EQ(flags, reached);
  }
}

TEST_P(Combinations, TailsAndTheirGradients) {
  constexpr std::int64_t kRows = 101;
  const Drops drops = {9, 0.4, 2};
  const Index dropped_rows = every_other(kRows);
  for (const DType dtype : kCombinedTypes) {
    for (const std::int64_t width : {1, 7, 32, 47}) {
      const Matrix ones(Values(2 * kRows * width, 1), dtype, width);
      Matrix mask(dtype, 2 * kRows, width);
      dropout(ones.in(), drops, mask.out());
      const Matrix x(random_values(kRows * width, 3), dtype, width);
      const Matrix bias(random_values(width, 2, 3), dtype, width);
      Values grads = random_values(kRows * width, 3, 4);
      std::fill_n(grads.begin() + 5 * width, 3 * width, 0);
      const Matrix grad(grads, dtype, width);
      for (const Activation activation :
           {Activation::none, Activation::relu, Activation::leaky_relu, Activation::elu}) {
        const Tail tail = {activation, 0.5, drops, dropped_rows};
        const Term terms[] = {{x.in()}};
        Flags trace(trace_bytes(activation, dtype, kRows, width), 0xff);
        Flags live(kRows);
        Matrix out(dtype, kRows, width);
        Matrix sums(dtype, kRows, width);
        Matrix bias_grad(dtype, 1, width);
        ASSERT_TRUE(
            combine({kRows, terms, bias.in(), tail, x.in(), std::nullopt, trace}, out.out()));
        const auto count =
            tail_gradient(grad.in(), tail, trace, {sums.out(), bias_grad.out(), live});

        Values column_sums(width);
        Flags expected_live(kRows);
        for (std::int64_t i = 0; i < kRows * width; ++i) {
          const double sum = x[i] + bias[i % width];
          double value = sum;
          double slope = 1;
          if (activation != Activation::none && sum <= 0) {
            slope = activation == Activation::relu ? 0 : 0.5;
            value = slope * (activation == Activation::elu ? std::expm1(sum) : sum);
            if (activation == Activation::elu) slope *= std::exp(sum);
          }
          const double factor = mask[dropped_rows[i / width] * width + i % width];
          ASSERT_NEAR(out[i], value * factor + x[i], 1e-6);
          ASSERT_NEAR(sums[i], grad[i] * factor * slope, 1e-6);
          column_sums[i % width] += sums[i];
          expected_live[i / width] |= sums[i] != 0 ? 1 : 0;
        }
        for (std::int64_t k = 0; k < width; ++k) ASSERT_NEAR(bias_grad[k], column_sums[k], 1e-4);
        ASSERT_EQ(live, expected_live);
        ASSERT_EQ(count, std::ranges::count(live, 1));
      }
    }
  }
}

TEST_P(Combinations, NoticesWhatIsNotFinite) {
  for (const std::int64_t width : {3, 33}) {
    std::vector<float> x(5 * width);
    std::vector<float> out(x.size());
    Flags live(5);
    const Term terms[] = {{Input(x.data(), 5, width)}};
    const Combination call = {.rows = 5, .terms = terms, .tail = {Activation::relu}};
    EXPECT_TRUE(combine(call, Output(out.data(), 5, width)));
    x.back() = -std::numeric_limits<float>::infinity();
    EXPECT_FALSE(combine(call, Output(out.data(), 5, width)));
    EXPECT_FALSE(tail_gradient(terms[0].x, {}, {}, {std::nullopt, std::nullopt, live}));
  }
}

INSTANTIATE_TEST_SUITE_P(Isas, Combinations, ::testing::ValuesIn(available_isas()));

TEST(Combination, NoResultDependsOnTheThreadCount) {
  constexpr std::int64_t kRows = 3400;
  constexpr std::int64_t kWidth = 24;
  std::vector<float> x(kRows * kWidth);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i));
  const Index sources = random_index(30000, kRows, 4);
  Index targets = random_index(30000, kRows, 5);
  std::fill_n(targets.begin(), 9000, 11);
  const Input rows(x.data(), kRows, kWidth);
  const auto run = [&](int threads) {
    ThreadPool pool(threads);
    Matrix out(DType::float32, kRows, kWidth);
    Matrix pairing(DType::float32, kWidth, kWidth);
    Matrix bias(DType::float32, 1, kWidth);
    Flags live(kRows);
    const Term terms[] = {{.x = rows,
                           .matrix = Input(x.data(), kWidth, kWidth),
                           .neighbours = Neighbours{Graph(sources, targets, {kRows, kRows}), true},
                           .pairing = Pairing{rows, std::nullopt, pairing.out()}}};
    combine({kRows, terms}, out.out(), pool);
    tail_gradient(out.in(), {}, {}, {std::nullopt, bias.out(), live}, pool);
    return std::vector{out.bytes(), pairing.bytes(), bias.bytes()};
  };
  EXPECT_EQ(run(1), run(3));
  EXPECT_EQ(run(1), run(5));
}

TEST(Combination, RejectsBadPlacesAndShapes) {
  const Matrix x(Values(12), DType::float32, 3);
  Matrix out(DType::float32, 2, 3);
  const auto pick = [&](const Index& places) {
    const Term terms[] = {{.x = x.in(), .places = places}};
    return combine({2, terms}, out.out());
  };
  EXPECT_TRUE(pick({0, 3}));
  EXPECT_THROW(pick({0, 4}), std::out_of_range);
  EXPECT_THROW(pick({-1, 2}), std::out_of_range);
  EXPECT_THROW(pick({2, 2}), std::invalid_argument);
  EXPECT_THROW(pick({1}), std::invalid_argument);
  const Term misfit[] = {{x.in(), x.in()}};
  EXPECT_THROW(combine({2, misfit}, out.out()), std::invalid_argument);
}

}  // namespace
}  // namespace edgewise::testing
