#include "edgewise/indexing.h"

#include "support.h"

namespace edgewise::testing {
namespace {

using Indexing = EachIsa;
INSTANTIATE_TEST_SUITE_P(On, Indexing, ::testing::ValuesIn(available_isas()));

/// Every third entry counts from the end.
Index partly_from_end(Index index, std::int64_t rows) {
  for (std::size_t i = 0; i < index.size(); i += 3) index[i] -= rows;
  return index;
}

/// The first `width` of each `stride` values.
Values without_gaps(const Values& values, std::int64_t width, std::int64_t stride) {
  Values kept;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (i % stride < width) kept.push_back(values[i]);
  }
  return kept;
}

TEST(TakeRows, CopiesRowsOfAnyLengthAndStride) {
  constexpr std::int64_t kRows = 50;
  const Index index = random_index(1100, kRows);
  const Index negative = partly_from_end(index, kRows);
  const std::vector<std::int32_t> narrow(negative.begin(), negative.end());
  for (const std::int64_t length : kWidths) {
    for (const std::int64_t stride : {length, length + 3, std::int64_t{0}}) {
      const Index drawn = random_index((kRows - 1) * stride + length, 128);
      const std::string source(drawn.begin(), drawn.end());
      std::string expected;
      for (const std::int64_t row : index) expected += source.substr(row * stride, length);
      for (const Indices list : {Indices(index), Indices(negative), Indices(narrow)}) {
        std::string out(expected.size(), '?');
        take_rows({source.data(), kRows, length, stride}, list, out.data());
        EXPECT_TRUE(out == expected) << length << " bytes, " << stride << " apart";
      }
    }
  }
}

TEST_P(Indexing, AddRowsOfEveryWidthAndStride) {
  for (const std::int64_t width : kWidths) {
    for (const std::int64_t gap : {0, 5}) {
      const std::int64_t size = width % 2 == 0 ? 7 : 900;
      const Index index = random_index(600, size);
      const Values values = random_values(600 * (width + gap), 9);
      const Values expected =
          reduce_serially(without_gaps(values, width, width + gap), index, size, width, Reduce::sum)
              .values;
      for (const DType dtype : {DType::float32, DType::float64}) {
        const Matrix rows(values, dtype, width + gap);
        for (const Index& list : {index, partly_from_end(index, size)}) {
          Matrix out(dtype, size, width);
          add_rows({rows.in().data, dtype, 600, width}, width + gap, list, out.out());
          EXPECT_TRUE(out.matches(expected));
        }
      }
    }
  }
}

TEST_P(Indexing, InnerProductsAndTheirGradient) {
  constexpr std::int64_t kNodes = 40;
  constexpr std::int64_t kEdges = 530;
  const Index sources = random_index(kEdges, kNodes - 1, 1);
  const Index targets = random_index(kEdges, kNodes - 1, 2);
  const Index from_end = partly_from_end(targets, kNodes);
  const Values grad = random_values(kEdges, 3);
  for (const std::int64_t width : kWidths) {
    const Values z = random_values(kNodes * width, 5);
    Values scores(kEdges);
    Values grad_z(z.size());
    for (std::int64_t i = 0; i < kEdges * width; ++i) {
      const std::int64_t left = sources[i / width] * width + i % width;
      const std::int64_t right = targets[i / width] * width + i % width;
      scores[i / width] += z[left] * z[right];
      grad_z[left] += grad[i / width] * z[right];
      grad_z[right] += grad[i / width] * z[left];
    }
    for (const DType dtype : {DType::float32, DType::float64}) {
      const Matrix rows(z, dtype, width);
      Matrix out(dtype, kEdges, 1);
      inner_products(rows.in(), sources, from_end, out.out());
      EXPECT_TRUE(out.matches(scores));
      Matrix back(dtype, kNodes, width);
      inner_products_backward(Matrix(grad, dtype, 1).in(), rows.in(), sources, from_end,
                              back.out());
      EXPECT_TRUE(back.matches(grad_z));
    }
  }
}

TEST(AddRows, SumsInTheOrderOfTheListOnAnyNumberOfThreads) {
  constexpr std::int64_t kEntries = 9000;
  for (const auto& [size, width] : {std::pair(300, 70), std::pair(3, 261), std::pair(1, 90)}) {
    const Index index = random_index(kEntries, size);
    std::vector<float> rows;
    for (const double value : random_values(kEntries * width, 1000)) {
      rows.push_back(static_cast<float>(value / 7));
    }
    std::vector<float> expected(std::int64_t{size} * width);
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      expected[index[i / width] * width + i % width] += rows[i];
    }
    for (const int threads : {1, 2, 5}) {
      ThreadPool pool(threads);
      std::vector<float> out(expected.size(), -1);
      add_rows({rows.data(), kEntries, width}, width, index, {out.data(), size, width}, pool);
      EXPECT_TRUE(out == expected) << width << " columns, " << threads << " threads";
    }
  }
}

TEST(TakeRows, ABadRowThrowsBeforeAnythingIsWritten) {
  const Matrix z(random_values(8, 5), DType::float32, 2);
  const Matrix untouched(DType::float32, 4, 2);
  const Index good = {0, 1, -4, 3};
  for (const std::int64_t row : {std::int64_t{4}, std::int64_t{-5}, INT64_MIN, INT64_MAX}) {
    const Index bad = {0, -1, row, 3};
    Matrix out(DType::float32, 4, 2);
    const Output column(out.out().data, DType::float32, 4, 1);
    EXPECT_THROW(take_rows({z.in().data, 4, 8, 8}, bad, column.data), std::out_of_range);
    EXPECT_THROW(add_rows(z.in(), 2, bad, out.out()), std::out_of_range);
    EXPECT_THROW(inner_products(z.in(), good, bad, column), std::out_of_range);
    EXPECT_THROW(
        inner_products_backward({z.in().data, DType::float32, 4, 1}, z.in(), bad, good, out.out()),
        std::out_of_range);
    EXPECT_EQ(out.bytes(), untouched.bytes());
  }
}

}  // namespace
}  // namespace edgewise::testing
