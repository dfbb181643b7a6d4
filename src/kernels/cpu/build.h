// All that one instruction set's build offers.
#pragma once

#include <cstdint>

#include "kernels/cpu/adam_kernels.h"
#include "kernels/cpu/block_kernels.h"
#include "kernels/cpu/combination_kernels.h"
#include "kernels/cpu/element_kernels.h"
#include "kernels/cpu/row_updates.h"
#include "kernels/cpu/spatial_kernels.h"

namespace edgewise::cpu {

constexpr std::int64_t kMarksInBlock = 64;

/// Scratch for keys below 64 * kMarksInBlock * blocks. `bits` and `marks` start and end as zeros.
struct KeyBitmap {
  std::int64_t blocks;
  std::uint64_t* bits;
  std::uint8_t* marks;    // for each word, whether it is in use
  std::uint32_t* before;  // for each word
  std::uint32_t* used;    // likewise
};

struct PassKernelTables;

struct Build {
  const Kernels& (*kernels)(DType dtype);
  const ElementKernels& (*element_kernels)(DType dtype);
  const BlockKernelTables& (*block_kernels)();
  const SpatialKernels& (*spatial_kernels)();
  void (*update_rows)(const RowUpdateArgs& args);
  /// Lists the bytes that are 0xff, sets them to 0, and returns how many. `list` has room for all.
  std::int64_t (*list_marks)(std::uint8_t* marks, std::int64_t blocks, std::uint32_t* list);
  /// Writes each key's rank among the distinct keys, and returns how many of those there are.
  std::int64_t (*rank_keys)(const KeyBitmap& bitmap, const std::uint32_t* keys, std::int64_t count,
                            std::uint32_t* ranks);
  const AdamKernels& (*adam_kernels)(DType dtype);
  const CombinationKernelTables& (*combination_kernels)();
  const PassKernelTables& (*pass_kernels)();
};

const Build& active_build();

}  // namespace edgewise::cpu
