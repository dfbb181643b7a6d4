// What each edge contributes. `fetch` does not need the edge's row, so several can be in flight;
// `term` finishes it.
#pragma once

#include "kernels/cuda/packs.h"

namespace edgewise::cuda {

template <typename T>
struct Weighted {
  using Element = T;

  Segments segments;
  Messages messages;
  float sign = 1;

  __device__ std::int64_t source_of(std::int64_t edge) const {
    const bool has_sources = segments.sources.data != nullptr;
    return has_sources ? read(segments.sources, edge) : number_of(segments, edge);
  }

  /// Computed once for each thread, since dividing is slow.
  __device__ std::int64_t head_of(std::int64_t column) const {
    return messages.heads == 1 ? 0 : column / (messages.width / messages.heads);
  }

  __device__ float weight_of(std::int64_t edge, std::int64_t head) const {
    if (messages.weight == nullptr) return 1;
    return messages.weight[number_of(segments, edge) * messages.heads + head];
  }

  template <int V>
  __device__ Pack<float, V> fetch(std::int64_t edge, std::int64_t column, std::int64_t head) const {
    const std::int64_t source = source_of(edge);
    const float factor = sign * weight_of(edge, head) * scale_at(messages.source_scale, source);
    return load<V>(static_cast<const T*>(messages.x) + source * messages.width + column, factor);
  }

  template <int V>
  __device__ Pack<float, V> term(const Pack<float, V>& fetched, std::int64_t /*row*/,
                                 std::int64_t /*column*/) const {
    return fetched;
  }
};

enum class Term : std::uint8_t {
  exponential,  ///< exp(x - own)
  tie,          ///< 1 where weight * x attains own
  share,        ///< weight * shares[source] where weight * own attains x
  slope,        ///< weight * leaky_relu'(x + own)
};

__device__ inline float shifted_exp(float value, float peak) {
  return expf(value - (peak == -INFINITY ? 0 : peak));
}

/// Terms that also depend on the target's `own` values.
struct Paired : Weighted<float> {
  Term kind;
  const float* own;
  const float* shares = nullptr;
  float slope = 0;

  template <int V>
  struct Fetched {
    Pack<float, V> x;
    float weight;
    std::int64_t at;
  };

  template <int V>
  __device__ Fetched<V> fetch(std::int64_t edge, std::int64_t column, std::int64_t head) const {
    const std::int64_t at = source_of(edge) * messages.width + column;
    return {load<V>(static_cast<const float*>(messages.x) + at), weight_of(edge, head), at};
  }

  template <int V>
  __device__ Pack<float, V> term(const Fetched<V>& fetched, std::int64_t row,
                                 std::int64_t column) const {
    Pack<float, V> values = load<V>(own + row * messages.width + column);
    for (int i = 0; i < V; ++i) {
      values.at[i] = pair(fetched.x.at[i], values.at[i], fetched.weight, fetched.at + i);
    }
    return values;
  }

  __device__ float pair(float x, float mine, float weight, std::int64_t at) const {
    if (kind == Term::exponential) return shifted_exp(x, mine);
    if (kind == Term::tie) return wins(x * weight, mine) ? 1 : 0;
    if (kind == Term::share) return wins(mine * weight, x) ? shares[at] * weight : 0;
    return x + mine > 0 ? weight : weight * slope;
  }
};

}  // namespace edgewise::cuda
