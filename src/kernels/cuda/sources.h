// What each edge contributes. `fetch` only loads, and uses nothing that it loads from the rows, so
// that several can be in flight; `term` finishes it.
#pragma once

#include "kernels/cuda/packs.h"

namespace edgewise::cuda {

/// The same edges, each reading its own row.
inline Segments of_edges(Segments segments) {
  segments.sources = nullptr;
  return segments;
}

template <typename T>
struct Weighted {
  using Element = T;
  static constexpr bool kFetchesOneRow = true;

  Segments segments;
  Messages messages;
  float sign = 1;

  __device__ std::int64_t source_of(std::int64_t edge) const {
    return segments.sources != nullptr ? segments.sources[edge] : number_of(segments, edge);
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
  struct Loaded {
    StoredPack<T, V> x;
    float weight;
    float source_scale;
    std::int32_t source;
  };

  template <int V>
  __device__ Loaded<V> fetch(std::int64_t edge, std::int64_t column, std::int64_t head) const {
    const std::int64_t source = source_of(edge);
    const T* from = static_cast<const T*>(messages.x) + source * messages.width + column;
    return {*reinterpret_cast<const StoredPack<T, V>*>(from), weight_of(edge, head),
            scale_at(messages.source_scale, source), static_cast<std::int32_t>(source)};
  }

  /// The target's scale comes before the sum, which might overflow without it.
  template <int V>
  __device__ Pack<float, V> term(const Loaded<V>& loaded, std::int64_t row,
                                 std::int64_t /*column*/) const {
    if (messages.skips_loops && row == loaded.source) return {};
    const float factor =
        sign * loaded.weight * loaded.source_scale * scale_at(messages.target_scale, row);
    Pack<float, V> values;
    for (int i = 0; i < V; ++i) values.at[i] = widen(loaded.x.at[i]) * factor;
    return values;
  }
};

enum class Term : std::uint8_t {
  exponential,  ///< exp(x - own)
  tie,          ///< 1 where weight * x attains own
  share,        ///< weight * shares[source] where weight * own attains x
};

/// Terms that also depend on the target's `own` values.
struct Paired : Weighted<float> {
  Term kind;
  const float* own;
  const float* shares = nullptr;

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
    return wins(mine * weight, x) ? shares[at] * weight : 0;
  }
};

/// With the slope 0 it is a ReLU, which gives 0 for -infinity too.
__device__ inline float rectified(float value, float slope) {
  if (value > 0 || isnan(value)) return value;
  return slope == 0 ? 0 : value * slope;
}

__device__ inline float slope_at(float value, float slope) { return value > 0 ? 1 : slope; }

/// Terms of z = x[source] + edge + own[row], where the last two may be absent: weight times
/// leaky_relu(z), or with a `vector`, weight * vector * leaky_relu'(z).
struct Joined : Weighted<float> {
  static constexpr bool kFetchesOneRow = false;

  const float* edge_rows;
  const float* own;
  float slope;
  const float* vector = nullptr;
  /// Whether to add own + edge first. Both directions must round z alike, to agree on its sign.
  bool is_reversed = false;

  template <int V>
  struct Fetched {
    Pack<float, V> x;
    Pack<float, V> of_edge;
    float weight;
  };

  template <int V>
  __device__ Fetched<V> fetch(std::int64_t edge, std::int64_t column, std::int64_t head) const {
    const auto* x = static_cast<const float*>(messages.x);
    Fetched<V> fetched = {
        load<V>(x + source_of(edge) * messages.width + column), {}, weight_of(edge, head)};
    if (edge_rows != nullptr) {
      fetched.of_edge = load<V>(edge_rows + number_of(segments, edge) * messages.width + column);
    }
    return fetched;
  }

  template <int V>
  __device__ Pack<float, V> term(const Fetched<V>& fetched, std::int64_t row,
                                 std::int64_t column) const {
    Pack<float, V> values = {};
    if (own != nullptr) values = load<V>(own + row * messages.width + column);
    for (int i = 0; i < V; ++i) {
      const float mine = values.at[i];
      const float z = is_reversed ? (mine + fetched.of_edge.at[i]) + fetched.x.at[i]
                                  : (fetched.x.at[i] + fetched.of_edge.at[i]) + mine;
      values.at[i] = fetched.weight * (vector == nullptr ? rectified(z, slope)
                                                         : vector[column + i] * slope_at(z, slope));
    }
    return values;
  }
};

}  // namespace edgewise::cuda
