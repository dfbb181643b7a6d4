// Adam's update of a run of elements. The kernels run on one thread and check nothing.
#pragma once

#include <cstdint>

#include "edgewise/array.h"

namespace edgewise::cpu {

/// The factors are rounded to the arrays' dtype before use.
struct AdamRun {
  std::int64_t count = 0;
  void* values = nullptr;
  const void* grad = nullptr;
  void* mean = nullptr;
  void* mean_square = nullptr;
  double grad_sign = 1;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double step_size = 0;
  // Only the dense kernel reads the rest.
  void* peak_square = nullptr;
  double root_correction = 1;  // divides the root of the mean square
  double grad_decay = 0;       // the share of the values that joins the gradient
  double shrinkage = 1;        // multiplies the values
};

using AdamKernel = void (*)(const AdamRun& run);

struct AdamKernels {
  AdamKernel dense;
  AdamKernel sparse;
};

}  // namespace edgewise::cpu
