// A dense step lays all the parameters along one line, so that threads share tiny and huge ones
// alike. A sparse step takes each distinct row once.
#include "edgewise/adam.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "graph/index_scan.h"
#include "graph/occurrences.h"
#include "kernels/cpu/build.h"
#include "ops/checks.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kAdam = "adam";

/// The memory of a call's arrays.
class Footprint {
 public:
  template <typename Void>
  void add(const BasicArray<Void>& array) {
    add(array.data, array.size() * size_of(array.dtype), !std::is_const_v<Void>);
  }

  void check_no_write_overlaps() {
    std::ranges::sort(extents_, {}, &Extent::begin);
    std::uintptr_t used_end = 0;
    std::uintptr_t written_end = 0;
    for (const Extent& extent : extents_) {
      require(extent.begin >= (extent.is_written ? used_end : written_end), kAdam,
              ": an array that is written shares memory with another");
      used_end = std::max(used_end, extent.end);
      if (extent.is_written) written_end = extent.end;
    }
  }

 private:
  struct Extent {
    std::uintptr_t begin;
    std::uintptr_t end;
    bool is_written;
  };

  void add(const void* data, std::int64_t bytes, bool is_written) {
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    if (bytes > 0) extents_.push_back({begin, begin + bytes, is_written});
  }

  std::vector<Extent> extents_;
};

void check_betas(const AdamOptions& options) {
  for (const double beta : {options.beta1, options.beta2}) {
    require(beta >= 0 && beta < 1, kAdam, ": a beta is ", beta, ", but it must be in [0, 1)");
  }
}

template <typename Parameter>
void check_parameter(const Parameter& parameter, std::int64_t grad_rows, Footprint& footprint) {
  const Output& values = parameter.values;
  const Expected expected = {values.dtype, values.rows, values.width};
  check_full_precision(kAdam, values.dtype);
  check_array(kAdam, "a parameter", values, expected);
  check_array(kAdam, "a gradient", parameter.grad, like(values, grad_rows));
  check_array(kAdam, "a mean", parameter.mean, expected);
  check_array(kAdam, "a mean square", parameter.mean_square, expected);
  footprint.add(values);
  footprint.add(parameter.grad);
  footprint.add(parameter.mean);
  footprint.add(parameter.mean_square);
}

/// The number of the step that is about to be taken, rounded as it will be stored.
double next_step(const Output& steps) {
  check_array(kAdam, "a count of steps", steps, {steps.dtype, 1, 1});
  double step = 0;
  with_float(kAdam, steps.dtype, [&]<typename T>(T) { step = *static_cast<T*>(steps.data) + 1; });
  return step;
}

struct BiasCorrection {
  double of_mean;
  double of_root;

  BiasCorrection(const AdamOptions& options, double step)
      : of_mean(1 - std::pow(options.beta1, step)),
        of_root(std::sqrt(1 - std::pow(options.beta2, step))) {
    require(step >= 1, kAdam, ": this is step ", step, ", but the first is 1");
  }
};

cpu::AdamRun run_with(const AdamOptions& options, double step_size) {
  return {.grad_sign = options.maximize ? -1.0 : 1.0,
          .beta1 = options.beta1,
          .beta2 = options.beta2,
          .epsilon = options.epsilon,
          .step_size = step_size};
}

void update_range(const AdamParameter& parameter, cpu::AdamRun run, Range range) {
  run.count = range.size();
  run.values = parameter.values.at(0, range.begin);
  run.grad = parameter.grad.at(0, range.begin);
  run.mean = parameter.mean.at(0, range.begin);
  run.mean_square = parameter.mean_square.at(0, range.begin);
  if (parameter.peak_square) run.peak_square = parameter.peak_square->at(0, range.begin);
  cpu::active_build().adam_kernels(parameter.values.dtype).dense(run);
}

template <typename T>
void update_rows(const SparseAdamParameter& parameter, const Occurrences& rows, cpu::AdamRun run,
                 Range range) {
  constexpr std::int64_t kAhead = 4;
  const cpu::AdamKernel kernel = cpu::active_build().adam_kernels(dtype_of<T>()).sparse;
  const std::int64_t width = run.count = parameter.values.width;
  const std::span<const std::int64_t> offsets = rows.offsets();
  const auto grad_at = [&](std::int64_t place) {
    return static_cast<const T*>(parameter.grad.at(rows.positions()[place]));
  };
  AlignedVector<T> total(width);
  for (std::int64_t k = range.begin; k < range.end; ++k) {
    const std::int64_t ahead = std::min(k + kAhead, range.end - 1);
    const std::int64_t later = rows.values()[ahead];
    for (std::int64_t column = 0; column < width; column += kCacheLine / size_of(dtype_of<T>())) {
      __builtin_prefetch(grad_at(offsets[ahead]) + column);
      __builtin_prefetch(parameter.values.at(later, column), 1);
      __builtin_prefetch(parameter.mean.at(later, column), 1);
      __builtin_prefetch(parameter.mean_square.at(later, column), 1);
    }
    const T* grad = grad_at(offsets[k]);
    for (std::int64_t place = offsets[k] + 1; place < offsets[k + 1]; ++place) {
      std::transform(grad, grad + width, grad_at(place), total.data(), std::plus());
      grad = total.data();
    }
    const std::int64_t row = rows.values()[k];
    run.grad = grad;
    run.values = parameter.values.at(row);
    run.mean = parameter.mean.at(row);
    run.mean_square = parameter.mean_square.at(row);
    kernel(run);
  }
}

}  // namespace

void adam_step(std::span<const AdamParameter> parameters, const AdamOptions& options,
               WeightDecay decay, Executor& executor) {
  check_betas(options);
  Footprint footprint;
  std::vector<cpu::AdamRun> runs;
  std::vector<std::int64_t> starts = {0};
  for (const AdamParameter& parameter : parameters) {
    const Output& values = parameter.values;
    check_parameter(parameter, values.rows, footprint);
    check_array(kAdam, "a peak square", parameter.peak_square, like(values, values.rows));
    if (parameter.peak_square) footprint.add(*parameter.peak_square);
    footprint.add(parameter.steps);
    const BiasCorrection correction(options, next_step(parameter.steps));
    cpu::AdamRun run = run_with(options, options.learning_rate / correction.of_mean);
    run.root_correction = correction.of_root;
    run.grad_decay = decay.is_decoupled ? 0 : decay.rate;
    run.shrinkage = decay.is_decoupled ? 1 - options.learning_rate * decay.rate : 1;
    runs.push_back(run);
    starts.push_back(starts.back() + values.size());
  }
  footprint.check_no_write_overlaps();

  parallel_for(executor, starts.back(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    auto which = std::ranges::upper_bound(starts, begin) - starts.begin() - 1;
    for (; begin < end; begin = starts[++which]) {
      const std::int64_t stop = std::min(end, starts[which + 1]);
      update_range(parameters[which], runs[which], {begin - starts[which], stop - starts[which]});
    }
  });
  for (const AdamParameter& parameter : parameters) {
    const Output& steps = parameter.steps;
    with_float(kAdam, steps.dtype, [&]<typename T>(T) { ++*static_cast<T*>(steps.data); });
  }
}

void sparse_adam_step(std::span<const SparseAdamParameter> parameters, const AdamOptions& options,
                      Executor& executor) {
  check_betas(options);
  Footprint footprint;
  std::vector<cpu::AdamRun> runs;
  std::vector<Occurrences> distinct;
  for (const SparseAdamParameter& parameter : parameters) {
    check_parameter(parameter, parameter.rows.size(), footprint);
    check_bounds(kAdam, "rows", parameter.rows, parameter.values.rows, executor);
    const BiasCorrection correction(options, static_cast<double>(parameter.step));
    runs.push_back(
        run_with(options, options.learning_rate * correction.of_root / correction.of_mean));
    distinct.emplace_back(parameter.rows, executor);
  }
  footprint.check_no_write_overlaps();

  for (std::size_t which = 0; which < parameters.size(); ++which) {
    const SparseAdamParameter& parameter = parameters[which];
    const Occurrences& rows = distinct[which];
    const std::int64_t grain =
        grain_for_rows(rows.count(), parameter.rows.size(), parameter.values.width);
    with_float(kAdam, parameter.values.dtype, [&]<typename T>(T) {
      parallel_for(executor, rows.count(), grain, [&](std::int64_t begin, std::int64_t end) {
        update_rows<T>(parameter, rows, runs[which], {begin, end});
      });
    });
  }
}

}  // namespace edgewise
