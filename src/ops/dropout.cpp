// Each run of elements gets a 64-bit key from SplitMix64, and each element a 32-bit hash of that
// key and its place in the run, which vectors can compute.
#include "edgewise/dropout.h"

#include <cmath>

#include "edgewise/nonzeros.h"
#include "kernels/cpu/build.h"
#include "ops/checks.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

namespace edgewise {

void dropout(Input x, const Drops& drops, Output out, Executor& executor) {
  require<TypeError>(x.dtype != DType::int64, "dropout: x is int64, but it must hold floats");
  check_array("dropout", "x", x, like(x, x.rows));
  check_array("dropout", "out", out, like(x, x.rows));
  require(drops.chance >= 0 && drops.chance < 1 && std::isfinite(drops.scale),
          "dropout: the chance must be from 0 to below 1, and the scale finite");
  const cpu::ElementKernels& kernels = cpu::active_build().element_kernels(x.dtype);
  const auto drop = looks_mostly_zero(x) ? kernels.drop_nonzeros : kernels.drop;
  const auto threshold = static_cast<std::uint32_t>(drops.chance * 0x1p32);
  const std::int64_t runs = ceil_div(x.size(), cpu::kRunElements);
  parallel_each(executor, runs, grain_for(cpu::kRunElements), [&](std::int64_t run) {
    const Range part = nth_piece(run, cpu::kRunElements, x.size());
    drop({x.at(0, part.begin), out.at(0, part.begin), static_cast<int>(part.size()),
          random_bits(drops.seed, run), threshold, drops.scale});
  });
}

}  // namespace edgewise
