// An untuned default. `tools/gpu_run.py tuner` fits this table on a GPU, and rewrites the file.
#pragma once

#include "kernels/cuda/ops.h"

namespace edgewise::cuda {

// By [many edges][long rows][log2 of the width]: the edges for each thread, negated for a scan.
inline constexpr int kTileTable[2][2][8] = {
    {{-2, -2, -4, 4, 4, 8, 8, 8}, {-2, -4, -4, 8, 8, 8, 16, 16}},
    {{-4, -8, -8, 8, 16, 16, 32, 32}, {-8, -16, -16, 16, 32, 32, 64, 64}}};

}  // namespace edgewise::cuda
