// Non-owning views of the caller's memory. Every view is contiguous and row-major.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <type_traits>

namespace edgewise {

/// Thrown for a wrong dtype. A bad index throws std::out_of_range, a bad shape, order or value
/// std::invalid_argument, and a size that cannot be allocated std::bad_alloc.
class TypeError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

enum class DType : std::uint8_t { float32, float64, float16, bfloat16, int64 };

/// The bits of an IEEE half.
struct Float16 {
  std::uint16_t bits;
};

/// The upper bits of a float.
struct BFloat16 {
  std::uint16_t bits;
};

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::bfloat16;
  } else {
    static_assert(std::is_same_v<T, std::int64_t>, "unsupported element type");
    return DType::int64;
  }
}

constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// The type that sums of `dtype` are kept in.
constexpr DType accumulator_of(DType dtype) { return is_half(dtype) ? DType::float32 : dtype; }

constexpr std::int64_t size_of(DType dtype) {
  if (is_half(dtype)) return 2;
  return dtype == DType::float32 ? 4 : 8;
}

/// `batch` matrices of `rows` x `width` elements. Ops work along the rows.
template <typename Void>
struct BasicArray {
  Void* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t rows = 0;
  std::int64_t width = 1;
  std::int64_t batch = 1;

  BasicArray() = default;
  BasicArray(Void* data, DType dtype, std::int64_t rows, std::int64_t width, std::int64_t batch = 1)
      : data(data), dtype(dtype), rows(rows), width(width), batch(batch) {}
  template <typename T>
  BasicArray(T* data, std::int64_t rows, std::int64_t width = 1, std::int64_t batch = 1)
      : BasicArray(data, dtype_of<std::remove_const_t<T>>(), rows, width, batch) {}

  std::int64_t size() const { return batch * rows * width; }
  std::int64_t row_bytes() const { return width * size_of(dtype); }

  /// The address of an element. Rows are counted through all the matrices.
  Void* at(std::int64_t row, std::int64_t column = 0) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    return static_cast<Byte*>(data) + (row * width + column) * size_of(dtype);
  }
};

using Input = BasicArray<const void>;
using Output = BasicArray<void>;

/// A list of 32- or 64-bit indices.
class Indices {
 public:
  Indices() = default;
  Indices(const std::int32_t* data, std::int64_t size) : data_(data), size_(size) {}
  Indices(const std::int64_t* data, std::int64_t size) : data_(data), size_(size), wide_(true) {}
  template <typename Container>
    requires requires(const Container& c) { std::span(c); }
  Indices(const Container& values)
      : Indices(std::data(values), static_cast<std::int64_t>(std::size(values))) {}

  std::int64_t size() const { return size_; }
  bool is_wide() const { return wide_; }
  const void* data() const { return data_; }

  /// Calls `function` with a pointer of the indices' own type.
  template <typename Function>
  decltype(auto) visit(const Function& function) const {
    if (wide_) return function(static_cast<const std::int64_t*>(data_));
    return function(static_cast<const std::int32_t*>(data_));
  }

  std::int64_t operator[](std::int64_t position) const {
    return visit([&](const auto* values) -> std::int64_t { return values[position]; });
  }

  Indices slice(std::int64_t begin, std::int64_t end) const {
    return visit([&](const auto* values) { return Indices(values + begin, end - begin); });
  }

 private:
  const void* data_ = nullptr;
  std::int64_t size_ = 0;
  bool wide_ = false;
};

}  // namespace edgewise
