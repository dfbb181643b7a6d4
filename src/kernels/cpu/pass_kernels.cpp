// Compiled once for each instruction set.
#include "kernels/cpu/pass_kernels.h"

#include "kernels/cpu/pass_columns.h"
#include "kernels/cpu/pass_maps.h"
#include "kernels/cpu/pass_products.h"
#include "kernels/cpu/pass_segments.h"

namespace edgewise::cpu::EDGEWISE_BUILD {
namespace pass {
namespace {

void fetch(Ahead ahead) { Fetcher(ahead, 1).step(); }

template <typename T>
constexpr PassKernels<T> kTable = {.lanes = kLanes<T>,
                                   .panel_width = kPanelWidth<T>,
                                   .fetch = fetch,
                                   .map = map<T>,
                                   .arrange = arrange<T>,
                                   .collect = collect<T>,
                                   .fold = fold_rows<T>,
                                   .multiply = multiply<T>,
                                   .sum_outer = sum_outer<T>,
                                   .dots = dots<T>,
                                   .add_picked = add_picked<T>,
                                   .sum = sum<T>,
                                   .min = extreme<T, Combine::min>,
                                   .max = extreme<T, Combine::max>,
                                   .squares = squares<T>,
                                   .copy = copy<T>,
                                   .add = add<T>,
                                   .are_finite = are_finite<T>};

constexpr PassKernelTables kTables = {kTable<float>, kTable<double>};

}  // namespace
}  // namespace pass

const PassKernelTables& pass_kernel_tables() { return pass::kTables; }

}  // namespace edgewise::cpu::EDGEWISE_BUILD
