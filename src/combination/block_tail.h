// A tail, as the kernels take it for one block.
#pragma once

#include "combination/blocks.h"
#include "ops/drop_runs.h"

namespace edgewise::combination {

void check_tail(const Tail& tail, std::int64_t rows);

/// Where a block's part of the trace lies, in bytes.
inline Range traced_by(Range block, Activation activation, DType dtype, std::int64_t width) {
  return {trace_bytes(activation, dtype, block.begin, width),
          trace_bytes(activation, dtype, block.end, width)};
}

/// One thread's.
template <typename T>
class BlockTail {
 public:
  BlockTail(const Tail& tail, std::int64_t width)
      : tail_(tail),
        width_(width),
        stride_(padded_stride<T>(width)),
        factors_(tail.drops ? (kBlockRows + 1) * stride_ : 0) {}

  /// With no `from`, `trace` or `out` yet.
  cpu::TailArgs<T> args(Range block, bool draws) const {
    const bool has_factors = draws && tail_.drops;
    if (has_factors) draw(block);
    return {.rows = static_cast<int>(block.size()),
            .width = width_,
            .curve = static_cast<cpu::Curve>(tail_.activation),
            .slope = static_cast<T>(tail_.slope),
            .stride = stride_,
            .factors = has_factors ? factors_.data() : nullptr};
  }

 private:
  void draw(Range block) const {
    const auto draw_factors = kernels_of<T>().draw_factors;
    const Drops& drops = *tail_.drops;
    for (std::int64_t i = 0; i < block.size(); ++i) {
      for_each_run(drops, place_of(tail_.dropped_rows, block.begin + i), width_,
                   [&](auto column, int count, auto key, int first) {
                     draw_factors(key, first, count, threshold_of(drops),
                                  static_cast<T>(drops.scale), &factors_[i * stride_ + column]);
                   });
    }
  }

  const Tail& tail_;
  std::int64_t width_;
  std::int64_t stride_;
  Buffer<T> factors_;
};

}  // namespace edgewise::combination
