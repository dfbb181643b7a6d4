// Test data and a serial oracle in double precision, sharing no code with the library.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "edgewise/edgewise.h"

namespace edgewise::testing {

using Index = std::vector<std::int64_t>;
using Values = std::vector<double>;

inline constexpr DType kDTypes[] = {DType::float32, DType::float64, DType::float16, DType::bfloat16,
                                    DType::int64};
/// Around every vector length and tile size.
inline constexpr std::int64_t kWidths[] = {1,  2,  3,  4,  5,  7,  8,   9,   16, 17,
                                           31, 32, 33, 47, 64, 81, 100, 131, 300};

inline Index random_index(std::int64_t count, std::int64_t bound, std::uint64_t seed = 1) {
  std::mt19937_64 random(seed);
  Index index(count);
  for (std::int64_t& value : index) value = static_cast<std::int64_t>(random() % bound);
  return index;
}

/// Small integers, which every dtype holds and every accumulator sums exactly.
inline Values random_values(std::int64_t count, std::int64_t largest, std::uint64_t seed = 2) {
  const Index drawn = random_index(count, 2 * largest + 1, seed);
  Values values(drawn.begin(), drawn.end());
  for (double& value : values) value -= static_cast<double>(largest);
  return values;
}

/// Owns exactly the memory of its elements, so that a sanitizer sees any step outside.
class Matrix {
 public:
  Matrix(DType dtype, std::int64_t rows, std::int64_t width, std::int64_t batch = 1)
      : bytes_(batch * rows * width * size_of(dtype), '\x7f'),
        shape_(nullptr, dtype, rows, width, batch) {}

  /// `values` must be integers below 256 in magnitude.
  Matrix(const Values& values, DType dtype, std::int64_t width, std::int64_t batch = 1)
      : Matrix(dtype, std::ssize(values) / width / batch, width, batch) {
    for (std::size_t i = 0; i < values.size(); ++i) set(i, values[i]);
  }

  Input in() const {
    return {bytes_.data(), shape_.dtype, shape_.rows, shape_.width, shape_.batch};
  }
  Output out() { return {bytes_.data(), shape_.dtype, shape_.rows, shape_.width, shape_.batch}; }
  const std::vector<char>& bytes() const { return bytes_; }

  double operator[](std::size_t i) const {
    if (shape_.dtype == DType::float32) return get<float>(i);
    if (shape_.dtype == DType::float64) return get<double>(i);
    if (shape_.dtype == DType::int64) return static_cast<double>(get<std::int64_t>(i));
    const std::uint32_t bits = get<std::uint16_t>(i);
    if (shape_.dtype == DType::bfloat16) return std::bit_cast<float>(bits << 16);
    const int exponent = static_cast<int>(bits >> 10) & 31;
    const double magnitude =
        std::ldexp((bits & 1023) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    return bits >> 15 != 0 ? -magnitude : magnitude;
  }

  /// Allows one rounding to the dtype; integers are rounded down.
  ::testing::AssertionResult matches(const Values& expected) const {
    if (std::ssize(expected) != shape_.size()) return ::testing::AssertionFailure() << "size";
    const double rounding = shape_.dtype == DType::bfloat16  ? 0x1p-8
                            : shape_.dtype == DType::float16 ? 0x1p-11
                                                             : 0x1p-23;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double wanted = shape_.dtype == DType::int64 ? std::floor(expected[i]) : expected[i];
      if (!(std::abs((*this)[i] - wanted) <= rounding * std::abs(wanted))) {
        return ::testing::AssertionFailure()
               << "element " << i << " is " << (*this)[i] << ", not " << wanted << "; dtype "
               << static_cast<int>(shape_.dtype) << ", width " << shape_.width;
      }
    }
    return ::testing::AssertionSuccess();
  }

 private:
  template <typename T>
  T get(std::size_t i) const {
    T value;
    std::memcpy(&value, &bytes_[i * sizeof(T)], sizeof(T));
    return value;
  }

  void set(std::size_t i, double value) {
    const auto put = [&](auto element) {
      std::memcpy(&bytes_[i * sizeof(element)], &element, sizeof(element));
    };
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const std::uint32_t half =
        ((bits >> 16) & 0x8000) | (((bits & 0x7fffffff) >> 13) - (112 << 10));
    if (shape_.dtype == DType::float32) put(bits);
    if (shape_.dtype == DType::float64) put(value);
    if (shape_.dtype == DType::int64) put(static_cast<std::int64_t>(value));
    if (shape_.dtype == DType::bfloat16) put(static_cast<std::uint16_t>(bits >> 16));
    if (shape_.dtype == DType::float16) put(static_cast<std::uint16_t>(value == 0 ? 0 : half));
  }

  std::vector<char> bytes_;
  Input shape_;
};

struct Reduced {
  Values values;
  Index arg;
};

inline Reduced reduce_serially(const Values& src, const Index& index, std::int64_t groups,
                               std::int64_t width, Reduce reduce, std::int64_t batch = 1) {
  const auto rows = std::ssize(index);
  Reduced out = {Values(batch * groups * width, reduce == Reduce::mul ? 1 : 0),
                 Index(batch * groups * width, rows)};
  Values counts(out.values.size());
  for (std::int64_t i = 0; i < std::ssize(src); ++i) {
    const std::int64_t row = i / width % rows;
    const std::int64_t at = (i / width / rows * groups + index[row]) * width + i % width;
    double& total = out.values[at];
    if (reduce == Reduce::sum || reduce == Reduce::mean) {
      total += src[i];
    } else if (reduce == Reduce::mul) {
      total *= src[i];
    } else if (counts[at] == 0 || (reduce == Reduce::min ? src[i] < total : src[i] > total)) {
      total = src[i];
      out.arg[at] = row;
    }
    ++counts[at];
  }
  for (std::size_t at = 0; reduce == Reduce::mean && at < counts.size(); ++at) {
    out.values[at] /= std::max(counts[at], 1.0);
  }
  return out;
}

/// Runs a test once for each instruction set that this processor has.
class EachIsa : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { set_isa(GetParam()); }
  void TearDown() override { set_isa(available_isas().front()); }
};

}  // namespace edgewise::testing
