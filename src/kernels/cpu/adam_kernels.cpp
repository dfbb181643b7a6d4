// Compiled for each instruction set. The loops round where PyTorch's chain of ops does, so they
// name each fused multiply-add, and the compiler adds none. It vectorises them by itself.
#include "kernels/cpu/adam_kernels.h"

#include "kernels/cpu/simd.h"

namespace edgewise::cpu::EDGEWISE_BUILD {
namespace {

EDGEWISE_INLINE float root_of(float value) { return __builtin_sqrtf(value); }
EDGEWISE_INLINE double root_of(double value) { return __builtin_sqrt(value); }

template <typename T>
EDGEWISE_INLINE T multiply_add(T a, T b, T addend) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  if constexpr (std::is_same_v<T, float>) {
    return __builtin_fmaf(a, b, addend);
  } else {
    return __builtin_fma(a, b, addend);
  }
#else
  return a * b + addend;
#endif
}

template <typename T, bool HasPeak>
void update_elements(const AdamRun& run, T* __restrict values, const T* __restrict grads,
                     T* __restrict means, T* __restrict squares, T* __restrict peaks) {
  const auto sign = static_cast<T>(run.grad_sign);
  const auto grad_decay = static_cast<T>(run.grad_decay);
  const auto shrinkage = static_cast<T>(run.shrinkage);
  const auto gain = static_cast<T>(1 - run.beta1);
  const auto beta2 = static_cast<T>(run.beta2);
  const auto square_gain = static_cast<T>(1 - run.beta2);
  const auto root_correction = static_cast<T>(run.root_correction);
  const auto epsilon = static_cast<T>(run.epsilon);
  const auto descent = static_cast<T>(-run.step_size);
  const bool has_grad_decay = run.grad_decay != 0;  // Even 0 would turn an infinity into NaN.
  // The new mean is reached from whichever end is nearer.
  const bool is_near_mean = gain < T{0.5};
  const T reach = is_near_mean ? gain : gain - 1;
  for (std::int64_t i = 0, count = run.count; i < count; ++i) {
    T grad = sign * grads[i];
    if (has_grad_decay) grad = multiply_add(values[i], grad_decay, grad);
    const T mean = multiply_add(reach, grad - means[i], is_near_mean ? means[i] : grad);
    T square = multiply_add(square_gain * grad, grad, squares[i] * beta2);
    means[i] = mean;
    squares[i] = square;
    if constexpr (HasPeak) {
      const T peak = peaks[i];
      peaks[i] = square = (peak > square) | (peak != peak) ? peak : square;
    }
    values[i] =
        values[i] * shrinkage + descent * mean / (root_of(square) / root_correction + epsilon);
  }
}

template <typename T>
void update_dense(const AdamRun& run) {
  (run.peak_square != nullptr ? update_elements<T, true>
                              : update_elements<T, false>)(run, static_cast<T*>(run.values),
                                                           static_cast<const T*>(run.grad),
                                                           static_cast<T*>(run.mean),
                                                           static_cast<T*>(run.mean_square),
                                                           static_cast<T*>(run.peak_square));
}

template <typename T>
void update_row(const AdamRun& run, T* __restrict values, const T* __restrict grads,
                T* __restrict means, T* __restrict squares) {
  const auto sign = static_cast<T>(run.grad_sign);
  const auto gain = static_cast<T>(1 - run.beta1);
  const auto square_gain = static_cast<T>(1 - run.beta2);
  const auto epsilon = static_cast<T>(run.epsilon);
  const auto descent = static_cast<T>(-run.step_size);
  for (std::int64_t i = 0, count = run.count; i < count; ++i) {
    const T grad = sign * grads[i];
    means[i] += (grad - means[i]) * gain;
    squares[i] += (grad * grad - squares[i]) * square_gain;
    values[i] += descent * (means[i] / (root_of(squares[i]) + epsilon));
  }
}

template <typename T>
void update_sparse(const AdamRun& run) {
  update_row(run, static_cast<T*>(run.values), static_cast<const T*>(run.grad),
             static_cast<T*>(run.mean), static_cast<T*>(run.mean_square));
}

}  // namespace

const AdamKernels& adam_kernels(DType dtype) {
  static constexpr AdamKernels kFloats = {update_dense<float>, update_sparse<float>};
  static constexpr AdamKernels kDoubles = {update_dense<double>, update_sparse<double>};
  return dtype == DType::float64 ? kDoubles : kFloats;
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
