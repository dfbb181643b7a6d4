// Compiled for each instruction set, like kernels.cpp.
#include "kernels/cpu/build.h"

#include "kernels/cpu/rank_keys.h"
#include "kernels/cpu/update_rows.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

const AdamKernels& adam_kernels(DType dtype);
const Kernels& kernels(DType dtype);
const ElementKernels& element_kernels(DType dtype);
const BlockKernelTables& block_kernel_tables();
const CombinationKernelTables& combination_kernel_tables();
const PassKernelTables& pass_kernel_tables();
const SpatialKernels& spatial_kernels();

extern const Build build;
constinit const Build build = {kernels,           element_kernels, block_kernel_tables,
                               spatial_kernels,   update_rows,     list_marks,
                               rank_keys,         adam_kernels,    combination_kernel_tables,
                               pass_kernel_tables};

}  // namespace edgewise::cpu::EDGEWISE_BUILD
