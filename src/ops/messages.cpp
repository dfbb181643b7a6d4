#include "ops/messages.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace edgewise {

const std::int32_t* consecutive_sources() {
  static constexpr auto kNumbers = [] {
    std::array<std::int32_t, kMaxBlockEdges + cpu::kMaxLookahead> numbers = {};
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }();
  return kNumbers.data();
}

void* Scratch::values(std::int64_t bytes) {
  if (bytes > values_.size()) values_ = Buffer<char>(2 * bytes);
  return values_.data();
}

std::int64_t* Scratch::rows(int which) {
  if (rows_.size() == 0) rows_ = Buffer<std::int64_t>(2 * kMaxBlockEdges);
  return rows_.data() + which * kMaxBlockEdges;
}

void stage_rows(Indices indices, std::int64_t begin, std::int64_t end, std::int64_t* out) {
  if (indices.size() == 0) {
    std::iota(out, out + (end - begin), begin);
  } else {
    indices.visit([&](const auto* values) { std::copy(values + begin, values + end, out); });
  }
}

MessageSource::Traits RowMessages::traits() const {
  const bool is_staged = sources_.is_wide();
  return {.dtype = is_staged ? accumulator_of(x_.dtype) : x_.dtype,
          .head_width = weights_.head_width,
          .is_weighted = weights_.data != nullptr,
          .is_consecutive = is_staged || sources_.size() == 0,
          .is_dense = !is_staged && sources_.size() == 0,
          .has_whole_rows = !is_staged};
}

Messages RowMessages::load(const MessageBlock& block, Scratch& scratch) const {
  const void* weights = weights_.at(block.column, block.begin);
  const std::int64_t first_row = block.batch * x_.rows;
  const std::int64_t column = block.column - first_column_;
  if (sources_.is_wide()) {
    // Copying the rows spares every kernel a 64-bit twin that only 2^31 nodes would need.
    const std::int64_t count = block.end - block.begin;
    std::int64_t* rows = scratch.rows(0);
    stage_rows(sources_, block.begin, block.end, rows);
    void* copies = scratch.values(count * block.width * size_of(accumulator_of(x_.dtype)));
    const void* x = x_.at(first_row, column);
    cpu::kernels_for(x_.dtype).pairwise(
        cpu::PairOp::first, {count, rows, rows, x, x, x_.width, block.width, copies, block.width});
    return {copies, block.width, consecutive_sources(), weights};
  }
  if (sources_.size() > 0) {
    return {x_.at(first_row, column), x_.width,
            static_cast<const std::int32_t*>(sources_.data()) + block.begin, weights,
            x_.rows * x_.width - column};
  }
  const std::int64_t row = first_row + block.begin;
  return {x_.at(row, column), x_.width, consecutive_sources(), weights,
          x_.size() - row * x_.width - column};
}

MessageSource::Traits ProductMessages::traits() const {
  return {.dtype = accumulator_of(x_.dtype),
          .is_weighted = scales_.data != nullptr,
          .is_consecutive = true};
}

Messages ProductMessages::load(const MessageBlock& block, Scratch& scratch) const {
  const std::int64_t count = block.end - block.begin;
  stage_rows(sources_, block.begin, block.end, scratch.rows(0));
  stage_rows(edge_ids_, block.begin, block.end, scratch.rows(1));
  void* products = scratch.values(count * block.width * size_of(accumulator_of(x_.dtype)));
  cpu::kernels_for(x_.dtype).pairwise(
      cpu::PairOp::mul,
      {count, scratch.rows(0), scratch.rows(1), x_.at(0, block.column), weight_.at(0, block.column),
       x_.width, block.width, products, block.width});
  return {products, block.width, consecutive_sources(), scales_.at(0, block.begin)};
}

}  // namespace edgewise
