// Adam (Kingma and Ba, arXiv 1412.6980), in one pass over all of a model's parameters.
// Arrays are float32 or float64, and none that is written may overlap any other. A call that throws
// has written nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"

namespace edgewise {

struct AdamOptions {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool maximize = false;
};

struct WeightDecay {
  double rate = 0;
  /// Shrinks the values themselves, as AdamW does, instead of adding to their gradient.
  bool is_decoupled = false;
};

/// Four arrays of one shape. The means are running ones, of the gradient and of its square.
struct AdamParameter {
  Output values;
  Input grad;
  Output mean;
  Output mean_square;
  /// One element of either dtype: the steps taken so far. It is counted up.
  Output steps;
  /// The greatest mean square so far. With it, the step is AMSGrad's.
  std::optional<Output> peak_square = std::nullopt;
};

void adam_step(std::span<const AdamParameter> parameters, const AdamOptions& options,
               WeightDecay decay = {}, Executor& executor = default_executor());

/// A table with a gradient for some of its rows. Those of a repeated row are added up, in order.
struct SparseAdamParameter {
  Output values;
  Indices rows;
  Input grad;  // [rows.size(), values.width]
  Output mean;
  Output mean_square;
  std::int64_t step;  // this one's number, from 1
};

/// Other rows keep their values and their means. Epsilon is added before the bias is corrected.
void sparse_adam_step(std::span<const SparseAdamParameter> parameters, const AdamOptions& options,
                      Executor& executor = default_executor());

}  // namespace edgewise
