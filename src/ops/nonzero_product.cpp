// The product is an SpMM whose sources are the inputs, and its gradient one whose sources are the
// rows. Both need the weights with a row for each input.
#include <atomic>

#include "edgewise/nonzeros.h"
#include "kernels/cpu/build.h"
#include "ops/checks.h"
#include "ops/row_reduction.h"
#include "runtime/parallel.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

constexpr std::string_view kProduct = "nonzero_product";

bool all_finite(const Input& x, Executor& executor) {
  const auto is_finite = cpu::active_build().element_kernels(x.dtype).is_finite;
  std::atomic<bool> all = true;
  const std::int64_t runs = ceil_div(x.size(), cpu::kRunElements);
  parallel_each(executor, runs, grain_for(cpu::kRunElements / 4), [&](std::int64_t run) {
    const Range part = nth_piece(run, cpu::kRunElements, x.size());
    if (!is_finite(x.at(0, part.begin), static_cast<int>(part.size()))) all = false;
  });
  return all;
}

/// In tiles whose size the compiler knows, so that it shuffles vectors.
template <typename T>
void turn_over(const T* __restrict from, std::int64_t rows, std::int64_t width, T* __restrict to,
               Range columns) {
  constexpr std::int64_t kTile = 4;
  const std::int64_t tiled_rows = rows - rows % kTile;
  const std::int64_t tiled_end = columns.end - columns.size() % kTile;
  for (std::int64_t row = 0; row < tiled_rows; row += kTile) {
    for (std::int64_t column = columns.begin; column < tiled_end; column += kTile) {
      T tile[kTile][kTile];
      for (int i = 0; i < kTile; ++i)
        std::copy_n(from + (row + i) * width + column, kTile, tile[i]);
      for (int j = 0; j < kTile; ++j) {
        for (int i = 0; i < kTile; ++i) to[(column + j) * rows + row + i] = tile[i][j];
      }
    }
  }
  for (std::int64_t column = columns.begin; column < columns.end; ++column) {
    for (std::int64_t row = column < tiled_end ? tiled_rows : 0; row < rows; ++row) {
      to[column * rows + row] = from[row * width + column];
    }
  }
}

void write_transpose(const Input& from, const Output& to, Executor& executor) {
  constexpr std::int64_t kStrip = 16;
  with_float(kProduct, from.dtype, [&]<typename T>(T) {
    parallel_each(executor, ceil_div(from.width, kStrip), grain_for(kStrip * from.rows),
                  [&](std::int64_t strip) {
                    turn_over(static_cast<const T*>(from.data), from.rows, from.width,
                              static_cast<T*>(to.data), nth_piece(strip, kStrip, from.width));
                  });
  });
}

/// Checks all but the array with a row for each of x's, and returns the number of outputs.
template <typename Void>
std::int64_t check_factors(const SparseMatrix& x, std::int64_t inputs,
                           const BasicArray<Void>& weight, WeightRows layout, Executor& executor) {
  check_full_precision(kProduct, weight.dtype);
  check_whole(kProduct, x.pattern, executor);
  require(x.values.has_value(), kProduct, ": x has no values");
  check_array(kProduct, "values", x.values, {weight.dtype, x.pattern.size(), 1});
  const bool by_input = layout == WeightRows::inputs;
  check_array(kProduct, "weight", weight,
              {weight.dtype, by_input ? inputs : weight.rows, by_input ? weight.width : inputs});
  return by_input ? weight.width : weight.rows;
}

/// The kernels read ahead in a list of sources, and a caller's has no room for that at its end.
class UnpaddedRowMessages final : public MessageSource {
 public:
  UnpaddedRowMessages(Input x, Indices sources, SortedWeights weights)
      : padded_(x, sources, weights), edges_(sources.size()), is_staged_(sources.is_wide()) {}

  Traits traits() const override { return padded_.traits(); }

  Messages load(const MessageBlock& block, Scratch& scratch) const override {
    Messages messages = padded_.load(block, scratch);
    if (is_staged_ || block.end + cpu::kMaxLookahead <= edges_) return messages;
    const std::int64_t count = block.end - block.begin;
    auto* copy = static_cast<std::int32_t*>(
        scratch.values((count + cpu::kMaxLookahead) * std::int64_t{sizeof(std::int32_t)}));
    std::fill_n(std::copy_n(messages.sources, count, copy), cpu::kMaxLookahead, 0);
    messages.sources = copy;
    return messages;
  }

 private:
  RowMessages padded_;
  std::int64_t edges_;
  bool is_staged_;
};

void sum_weighted_rows(const SparseMatrix& x, const Input& rows, const Epilogue& epilogue,
                       const Output& out, Executor& executor) {
  const Pattern& pattern = x.pattern;
  const SortedWeights weights = {x.values.value_or(Input()).data, rows.dtype, pattern.size(),
                                 rows.width};
  reduce_rows({.offsets = pattern.offsets, .reduce = Reduce::sum, .out = out, .epilogue = epilogue},
              UnpaddedRowMessages(rows, pattern.columns, weights), executor);
}

}  // namespace

bool nonzero_product(const SparseMatrix& x, Input weight, WeightRows layout,
                     std::optional<Input> bias, Output out, Executor& executor) {
  const std::int64_t outputs = check_factors(x, x.pattern.num_columns, weight, layout, executor);
  check_array(kProduct, "bias", bias, {weight.dtype, outputs, 1});
  check_array(kProduct, "out", out, {weight.dtype, x.pattern.num_rows(), outputs});
  if (!all_finite(weight, executor)) return false;
  Storage storage;
  if (layout == WeightRows::outputs) {
    storage = Storage(weight.size(), size_of(weight.dtype));
    const Output turned(storage.data(), weight.dtype, weight.width, outputs);
    write_transpose(weight, turned, executor);
    weight = Input(turned.data, turned.dtype, turned.rows, outputs);
  }
  sum_weighted_rows(x, weight, {.bias = bias.value_or(Input())}, out, executor);
  return true;
}

bool nonzero_product_gradient(const SparseMatrix& transposed, Input grad, WeightRows layout,
                              Output grad_weight, Executor& executor) {
  const std::int64_t inputs = transposed.pattern.num_rows();
  const std::int64_t outputs = check_factors(transposed, inputs, grad_weight, layout, executor);
  check_array(kProduct, "grad", grad, {grad_weight.dtype, transposed.pattern.num_columns, outputs});
  if (!all_finite(grad, executor)) return false;
  if (layout == WeightRows::inputs) {
    sum_weighted_rows(transposed, grad, {}, grad_weight, executor);
    return true;
  }
  const Storage turned(grad_weight.size(), size_of(grad.dtype));
  sum_weighted_rows(transposed, grad, {}, Output(turned.data(), grad.dtype, inputs, outputs),
                    executor);
  write_transpose(Input(turned.data(), grad.dtype, inputs, outputs), grad_weight, executor);
  return true;
}

}  // namespace edgewise
