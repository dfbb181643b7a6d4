// Compiled once for each instruction set.
#include "kernels/cpu/combination_kernels.h"

#include "kernels/cpu/neighbour_sums.h"
#include "kernels/cpu/products.h"
#include "kernels/cpu/tails.h"

namespace edgewise::cpu::EDGEWISE_BUILD {
namespace {

template <typename T>
constexpr CombinationKernels<T> kCombinationTable = {
    kLanes<T>, multiply<T>,       multiply_marked<T>, mark_rows<T>, mark_columns<T>,
    pack<T>,   sum_neighbours<T>, add_rows<T>,        copy_rows<T>, draw_factors<T>,
    tail<T>,   tail_gradient<T>};

constexpr CombinationKernelTables kCombinationTables = {kCombinationTable<float>,
                                                        kCombinationTable<double>};

}  // namespace

const CombinationKernelTables& combination_kernel_tables() { return kCombinationTables; }

}  // namespace edgewise::cpu::EDGEWISE_BUILD
