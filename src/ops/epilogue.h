// What happens to reduced rows on their way out, while they are still in the cache.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "kernels/cpu/kernels.h"

namespace edgewise {

/// out = total * scale + self_scale * self + addend + bias. A part with no data is left out.
struct Epilogue {
  Input scale = {};
  Input self_scale = {};
  Input self = {};
  Input addend = {};
  Input bias = {};

  bool is_empty() const { return !scale.data && !self_scale.data && !addend.data && !bias.data; }

  /// Points `args` at the parts for the block whose corner is (row, column).
  void place(std::int64_t row, std::int64_t column, cpu::FinishArgs& args) const {
    if (scale.data) args.scale = scale.at(row);
    if (self_scale.data) {
      args.self_scale = self_scale.at(row);
      args.self = self.at(row, column);
    }
    if (addend.data) args.addend = addend.at(row, column);
    if (bias.data) args.bias = bias.at(0, column);
  }
};

}  // namespace edgewise
