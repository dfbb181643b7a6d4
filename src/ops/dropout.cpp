#include "edgewise/dropout.h"

#include "edgewise/nonzeros.h"
#include "kernels/cpu/build.h"
#include "ops/checks.h"
#include "ops/drop_runs.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

/// Checks the arguments, and chooses the kernel.
auto dropping_kernel(const Input& x, const Drops& drops, const Output& out) {
  require<TypeError>(x.dtype != DType::int64, "dropout: x is int64, but it must hold floats");
  check_array("dropout", "x", x, like(x, x.rows));
  check_array("dropout", "out", out, like(x, x.rows));
  check_drops("dropout", drops);
  const cpu::ElementKernels& kernels = cpu::active_build().element_kernels(x.dtype);
  return looks_mostly_zero(x) ? kernels.drop_nonzeros : kernels.drop;
}

}  // namespace

void dropout(Input x, const Drops& drops, Output out, Executor& executor) {
  const auto drop = dropping_kernel(x, drops, out);
  const std::int64_t runs = ceil_div(x.size(), cpu::kRunElements);
  parallel_each(executor, runs, grain_for(cpu::kRunElements), [&](std::int64_t run) {
    const Range part = nth_piece(run, cpu::kRunElements, x.size());
    drop({x.at(0, part.begin), out.at(0, part.begin), static_cast<int>(part.size()),
          random_bits(drops.seed, run), threshold_of(drops), drops.scale});
  });
}

void dropout_rows(Input x, std::span<const std::int64_t> rows, const Drops& drops, Output out,
                  Executor& executor) {
  const auto drop = dropping_kernel(x, drops, out);
  require(x.batch == 1 && x.rows == std::ssize(rows), "dropout: x has ", x.batch * x.rows,
          " rows, but ", rows.size(), " are named");
  parallel_each(executor, x.rows, grain_for(x.width), [&](std::int64_t i) {
    for_each_run(drops, rows[i], x.width, [&](auto column, int count, auto key, int first) {
      drop({x.at(i, column), out.at(i, column), count, key, threshold_of(drops), drops.scale,
            first});
    });
  });
}

}  // namespace edgewise
