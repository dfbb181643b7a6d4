// Runs of columns that one thread loads or stores at once, and computes on as floats.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "kernels/cuda/threads.h"

namespace edgewise::cuda {

template <typename T, int V>
struct Pack {
  T at[V];
};

template <typename T, int V>
struct alignas(sizeof(T) * V) StoredPack : Pack<T, V> {};

__device__ inline float widen(float value) { return value; }
__device__ inline void narrow(float value, float& out) { out = value; }

template <int V, typename T>
__device__ Pack<float, V> load(const T* from, float factor = 1) {
  const StoredPack<T, V> stored = *reinterpret_cast<const StoredPack<T, V>*>(from);
  Pack<float, V> values;
  for (int i = 0; i < V; ++i) values.at[i] = widen(stored.at[i]) * factor;
  return values;
}

template <int V, typename T>
__device__ void store(const Pack<float, V>& values, T* to) {
  StoredPack<T, V> stored;
  for (int i = 0; i < V; ++i) narrow(values.at[i], stored.at[i]);
  *reinterpret_cast<StoredPack<T, V>*>(to) = stored;
}

template <int V, typename T>
__device__ void add(Pack<float, V>& values, const T* from, float factor = 1) {
  const Pack<float, V> terms = load<V>(from, factor);
  for (int i = 0; i < V; ++i) values.at[i] += terms.at[i];
}

__device__ inline float shifted_exp(float value, float peak) {
  return expf(value - (peak == -INFINITY ? 0 : peak));
}

__device__ inline float scale_at(const float* scales, std::int64_t row) {
  return scales == nullptr ? 1 : scales[row];
}

/// A NaN made its row's result NaN, so it won.
__device__ inline bool wins(float message, float result) {
  return message == result || isnan(message);
}

inline constexpr int kPack = 4;

/// Whether packs are aligned in these arrays, and lie within runs of `columns`.
template <typename T>
bool fits_packs(std::int64_t columns, std::initializer_list<const void*> arrays) {
  return columns % kPack == 0 && std::all_of(arrays.begin(), arrays.end(), [](const void* array) {
           return reinterpret_cast<std::uintptr_t>(array) % (sizeof(T) * kPack) == 0;
         });
}

/// Calls `function` with a value of the type that `dtype` names.
template <typename Function>
void visit_dtype(DType dtype, const Function& function) {
  if (dtype == DType::float32) return function(0.0F);
  if (dtype == DType::float16) return function(Float16{});
  if (dtype == DType::bfloat16) return function(BFloat16{});
  throw TypeError("edgewise: the CUDA kernels take float32, float16 and bfloat16");
}

}  // namespace edgewise::cuda
