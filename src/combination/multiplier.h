// The two products of a block: with a matrix, and transposed, with other rows. After a ReLU or
// dropout most elements are zero, so each product first looks whether skipping those would pay.
#pragma once

#include <numeric>
#include <vector>

#include "combination/operand.h"

namespace edgewise::combination {

/// How many independent multiply-adds keep a core busy.
constexpr int kVectorsInFlight = 8;

/// The elements that up to kBlockRows rows take once they are packed.
template <typename T>
std::int64_t packed_size(std::int64_t width) {
  const int lanes = kernels_of<T>().lanes;
  return ceil_div(width, lanes) * cpu::kTileStride * lanes;
}

/// A term's matrix as [inputs, outputs], packed kBlockRows inputs at a time.
template <typename T>
class PackedMatrix {
 public:
  PackedMatrix() = default;
  PackedMatrix(const Input& matrix, bool is_by_input, Executor& executor)
      : inputs_(is_by_input ? matrix.rows : matrix.width),
        outputs_(is_by_input ? matrix.width : matrix.rows),
        part_size_(packed_size<T>(outputs_)),
        packed_(ceil_div(inputs_, kBlockRows) * part_size_) {
    parallel_each(executor, ceil_div(inputs_, kBlockRows), grain_for(part_size_),
                  [&](std::int64_t part) {
                    const Range inputs = nth_piece(part, kBlockRows, inputs_);
                    T* const to = packed_.data() + part * part_size_;
                    is_by_input ? pack_rows(matrix, inputs, to) : pack_columns(matrix, inputs, to);
                  });
  }

  std::int64_t inputs() const { return inputs_; }
  std::int64_t outputs() const { return outputs_; }
  const T* part(std::int64_t number) const { return packed_.data() + number * part_size_; }

 private:
  void pack_rows(const Input& matrix, Range inputs, T* to) const {
    ForEachRow<const T*> rows;
    for (std::int64_t k = 0; k < inputs.size(); ++k) rows[k] = row_of<T>(matrix, inputs.begin + k);
    kernels_of<T>().pack(rows.data(), static_cast<int>(inputs.size()), outputs_, to);
  }

  void pack_columns(const Input& matrix, Range inputs, T* to) const {
    const std::int64_t lanes = kernels_of<T>().lanes;
    for (std::int64_t first = 0; first < outputs_; first += lanes, to += cpu::kTileStride * lanes) {
      if (first + lanes > outputs_) std::fill_n(to, inputs.size() * lanes, T{0});
      for (std::int64_t lane = 0; lane < std::min(lanes, outputs_ - first); ++lane) {
        const T* const from = row_of<T>(matrix, first + lane) + inputs.begin;
        for (std::int64_t k = 0; k < inputs.size(); ++k) to[k * lanes + lane] = from[k];
      }
    }
  }

  std::int64_t inputs_ = 0;
  std::int64_t outputs_ = 0;
  std::int64_t part_size_ = 0;
  Buffer<T> packed_;
};

template <typename T>
int vectors_at_once() {
  const std::int64_t tile_bytes = packed_size<T>(1) * std::int64_t{sizeof(T)};
  return static_cast<int>(std::clamp<std::int64_t>(first_level_cache_bytes() * 3 / 4 / tile_bytes,
                                                   3, kVectorsInFlight));
}

/// The share of nonzero elements below which visiting only those is faster. Each costs at least the
/// latency of a multiply-add, however few vectors the right side has.
inline double sparse_below(std::int64_t vectors, int at_once) {
  const auto groups = static_cast<double>(ceil_div(vectors, at_once));
  return 0.7 * static_cast<double>(vectors) / (groups * kVectorsInFlight) - 0.05;
}

/// One thread's.
template <typename T>
class Multiplier {
 public:
  /// `widest` is the width of the widest rows that are paired.
  Multiplier(std::int64_t widest, Lookahead& lookahead)
      : upcoming_(lookahead.upcoming()),
        left_(packed_size<T>(widest)),
        right_(packed_size<T>(widest)),
        masks_(std::max(kBlockRows, widest + kernels_.lanes)),
        columns_(widest),
        numbers_(widest) {
    for (std::int64_t first = 0; first < widest; first += kernels_.lanes) {
      for (std::int64_t i = first; i < std::min(widest, first + kernels_.lanes); ++i) {
        columns_[i] = left_.data() + first * cpu::kTileStride + (i - first);
      }
    }
    std::iota(numbers_.data(), numbers_.data() + widest, 0);
  }

  /// sums[places] += rows * matrix
  void add_product(const BlockRows<T>& rows, const PackedMatrix<T>& matrix, T* sums,
                   std::int64_t stride) {
    if (matrix.outputs() == 0) return;
    const std::int64_t vectors = ceil_div(matrix.outputs(), kernels_.lanes);
    for (std::int64_t first = 0; first < matrix.inputs(); first += kBlockRows) {
      const auto depth = static_cast<int>(std::min(kBlockRows, matrix.inputs() - first));
      const auto is_sparse = [&](int count) {
        const auto found = kernels_.mark_rows(rows.rows.data(), count, first, depth, masks_.data());
        return static_cast<double>(found) < sparse_below(vectors, at_once_) * count * depth;
      };
      run({rows.rows.data(), first, 1, rows.count, depth, matrix.part(first / kBlockRows), vectors,
           at_once_, sums, stride, rows.places.data(), upcoming_},
          is_sparse(std::min(rows.count, kProbedRows)) && is_sparse(rows.count));
    }
  }

  /// sums += left^T * right, for `count` rows of each.
  void add_transposed_product(const T* const* left, std::int64_t left_width, const T* const* right,
                              std::int64_t right_width, int count, T* sums, std::int64_t stride) {
    if (left_width == 0 || right_width == 0) return;
    kernels_.pack(left, count, left_width, left_.data());
    kernels_.pack(right, count, right_width, right_.data());
    const std::int64_t vectors = ceil_div(right_width, kernels_.lanes);
    const auto is_sparse = [&](std::int64_t width) {
      const auto found = kernels_.mark_columns(left_.data(), count, ceil_div(width, kernels_.lanes),
                                               masks_.data());
      return static_cast<double>(found) <
             sparse_below(vectors, at_once_) * static_cast<double>(count * width);
    };
    run({columns_.data(), 0, kernels_.lanes, left_width, count, right_.data(), vectors, at_once_,
         sums, stride, numbers_.data(), upcoming_},
        is_sparse(std::min<std::int64_t>(left_width, kernels_.lanes)) && is_sparse(left_width));
  }

 private:
  static constexpr int kProbedRows = 4;

  void run(const cpu::ProductArgs<T>& args, bool is_marked) const {
    is_marked ? kernels_.multiply_marked(args, masks_.data()) : kernels_.multiply(args);
  }

  const cpu::CombinationKernels<T>& kernels_ = kernels_of<T>();
  int at_once_ = vectors_at_once<T>();
  cpu::Upcoming* upcoming_;
  Buffer<T> left_;
  Buffer<T> right_;
  Buffer<std::uint64_t> masks_;
  Buffer<const T*> columns_;  // of left_
  Buffer<std::int32_t> numbers_;
};

}  // namespace edgewise::combination
