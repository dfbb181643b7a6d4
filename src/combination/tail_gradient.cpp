#include <atomic>
#include <limits>

#include "combination/block_tail.h"
#include "combination/pairwise_sum.h"

namespace edgewise {
namespace combination {
namespace {

constexpr std::int64_t kBlocksInLeaf = 8;

template <typename T>
std::optional<std::int64_t> pull_through_tail(const Input& grad, const Tail& tail,
                                              std::span<const std::uint8_t> trace,
                                              const TailGradients& out, Executor& executor) {
  const cpu::CombinationKernels<T>& kernels = kernels_of<T>();
  const std::int64_t blocks = ceil_div(grad.rows, kBlockRows);
  const std::int64_t leaves = ceil_div(blocks, kBlocksInLeaf);
  const bool is_relu = tail.activation == Activation::relu;
  const bool bypasses = out.sums && bypasses_cache<T>(*out.sums);
  PairwiseSum<T> bias(leaves, grad.width);
  std::atomic<bool> is_finite{true};
  const std::int64_t grain = grain_for(kBlocksInLeaf * kBlockRows * grad.width / 2);
  parallel_for(executor, leaves, grain, [&](std::int64_t begin, std::int64_t end) {
    const BlockTail<T> block_tail(tail, grad.width);
    const Buffer<T> column_sums(grad.width + 2 * kernels.lanes);
    for (std::int64_t leaf = begin; leaf < end; ++leaf) {
      Buffer<T> total = bias.zeros();
      const Range part = nth_piece(leaf, kBlocksInLeaf, blocks);
      for (std::int64_t i = part.begin; i < part.end; ++i) {
        const Range block = nth_piece(i, kBlockRows, grad.rows);
        cpu::TailArgs<T> args = block_tail.args(block, !is_relu);
        if (is_relu) args.slope = static_cast<T>(tail.drops ? tail.drops->scale : 1);
        args.from = row_of<T>(grad, block.begin);
        args.trace = const_cast<std::uint8_t*>(trace.data()) +
                     traced_by(block, tail.activation, grad.dtype, grad.width).begin;
        args.out = out.sums ? row_of<T>(*out.sums, block.begin) : nullptr;
        args.bypasses_cache = bypasses;
        args.live = &out.live[block.begin];
        args.column_sums = column_sums.data();
        std::fill_n(column_sums.data(), column_sums.size(), T{0});
        if (!kernels.tail_gradient(args)) is_finite = false;
        for (std::int64_t k = 0; k < grad.width; ++k) total[k] += column_sums[k];
      }
      bias.add(leaf, std::move(total));
    }
    if (bypasses) cpu::finish_bypassing();
  });
  if (out.bias) std::copy_n(bias.total(), grad.width, row_of<T>(*out.bias, 0));
  if (!is_finite) return std::nullopt;
  return std::ranges::count(out.live, 1);
}

}  // namespace

void check_tail(const Tail& tail, std::int64_t rows) {
  if (tail.drops) check_drops(kCombine, *tail.drops);
  check_places("dropout", tail.dropped_rows, rows, std::numeric_limits<std::int64_t>::max());
}

}  // namespace combination

std::int64_t trace_bytes(Activation activation, DType dtype, std::int64_t rows,
                         std::int64_t width) {
  if (activation == Activation::none) return 0;
  return width * (activation == Activation::elu ? rows * size_of(dtype) : ceil_div(rows, 32) * 4);
}

std::optional<std::int64_t> tail_gradient(Input grad, const Tail& tail,
                                          std::span<const std::uint8_t> trace,
                                          const TailGradients& out, Executor& executor) {
  constexpr std::string_view kName = "tail_gradient";
  check_array(kName, "grad", grad, {grad.dtype, grad.rows, grad.width});
  check_array(kName, "the sums' gradient", out.sums, like(grad, grad.rows));
  check_array(kName, "the bias's gradient", out.bias, like(grad, 1));
  combination::check_tail(tail, grad.rows);
  require(std::ssize(trace) == trace_bytes(tail.activation, grad.dtype, grad.rows, grad.width) &&
              std::ssize(out.live) == grad.rows,
          kName, ": the trace or the flags have the wrong size");
  if (grad.width == 0) {
    std::ranges::fill(out.live, 0);
    return 0;
  }
  std::optional<std::int64_t> live;
  with_float(kName, grad.dtype, [&]<typename T>(T) {
    live = combination::pull_through_tail<T>(grad, tail, trace, out, executor);
  });
  return live;
}

}  // namespace edgewise
