// Partial reductions of one column, and how a finished one is written.
#pragma once

#include "kernels/cuda/packs.h"

namespace edgewise::cuda {

struct Sum {
  float value;

  __device__ static Sum none() { return {0}; }
  __device__ static Sum of(float message, std::int64_t /*edge*/) { return {message}; }
  __device__ void absorb(const Sum& later) { value += later.value; }
  __device__ Sum of_lane(int lane) const { return {__shfl_sync(kWholeWarp, value, lane)}; }
};

/// The first of the greatest messages. A min is the max of their negatives.
struct Greatest {
  float value;
  std::int64_t edge;

  __device__ static Greatest none() { return {0, -1}; }
  __device__ static Greatest of(float message, std::int64_t edge) { return {message, edge}; }
  __device__ void absorb(const Greatest& later) {
    if (edge < 0 || later.value > value || (isnan(later.value) && !isnan(value))) *this = later;
  }
  __device__ Greatest of_lane(int lane) const {
    return {__shfl_sync(kWholeWarp, value, lane), __shfl_sync(kWholeWarp, edge, lane)};
  }
};

template <typename Fold, int V>
__device__ Pack<Fold, V> empty_pack() {
  Pack<Fold, V> totals;
  for (int i = 0; i < V; ++i) totals.at[i] = Fold::none();
  return totals;
}

/// Takes in one more edge.
template <typename Fold, int V>
__device__ void take(Pack<Fold, V>& totals, const Pack<float, V>& terms, std::int64_t edge) {
  for (int i = 0; i < V; ++i) totals.at[i].absorb(Fold::of(terms.at[i], edge));
}

template <typename T>
struct Sink {
  Result result;
  const T* x;
  std::int64_t width;
  Segments segments;

  template <int V>
  __device__ void write(std::int64_t row, std::int64_t column, std::int64_t count,
                        const Pack<Sum, V>& totals) const {
    const std::int64_t at = row * width + column;
    const bool divides = result.reduce == Reduce::mean && count > 0;
    Pack<float, V> values;
    for (int i = 0; i < V; ++i) {
      const float total = totals.at[i].value;
      values.at[i] = divides ? total / static_cast<float>(count) : total;
    }
    if (result.self_scale != nullptr) add(values, x + at, result.self_scale[row]);
    if (result.addend != nullptr) add(values, static_cast<const T*>(result.addend) + at);
    if (result.bias != nullptr) add(values, static_cast<const T*>(result.bias) + column);
    store(values, static_cast<T*>(result.out) + at);
  }

  template <int V>
  __device__ void write(std::int64_t row, std::int64_t column, std::int64_t count,
                        const Pack<Greatest, V>& totals) const {
    const std::int64_t at = row * width + column;
    const bool negates = result.reduce == Reduce::min && count > 0;
    Pack<float, V> values;
    for (int i = 0; i < V; ++i) values.at[i] = negates ? -totals.at[i].value : totals.at[i].value;
    store(values, static_cast<T*>(result.out) + at);
    if (result.arg == nullptr) return;
    for (int i = 0; i < V; ++i) {
      result.arg[at + i] = count == 0 ? segments.edges : number_of(segments, totals.at[i].edge);
    }
  }
};

}  // namespace edgewise::cuda
