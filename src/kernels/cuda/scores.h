// An edge's score, weight and dropout, which both passes of attention compute alike.
#pragma once

#include "kernels/cuda/dots.h"
#include "kernels/cuda/sources.h"
#include "runtime/random.h"

namespace edgewise::cuda {

/// A sorted edge's ends, and the caller's number for it.
struct Edge {
  std::int64_t source;
  std::int64_t target;
  std::int64_t number;
};

struct Scoring : Attention {
  std::int64_t key_columns = key_width / heads;
  std::int64_t value_columns = value_width / heads;
  std::uint64_t least_kept = static_cast<std::uint64_t>(std::ldexp(dropout, 32));
  float kept_scale = dropout < 1 ? static_cast<float>(1 / (1 - dropout)) : 0;

  /// Whether the keys' columns come in packs.
  bool packs_keys() const {
    return score == Score::gat || fits_packs<float>(key_columns, {query, key, edge, vector});
  }

  __device__ Edge edge_at(std::int64_t place) const {
    return {incoming.sources[place], incoming.owners[place], incoming.order[place]};
  }

  /// GAT's score, before its leaky ReLU.
  __device__ float argument(const Edge& of, std::int64_t head) const {
    const float sent = key[of.source * heads + head];
    const float own = query[of.target * heads + head];
    return own + (edge == nullptr ? sent : sent + edge[of.number * heads + head]);
  }

  template <int V>
  __device__ Pack<float, V> keys(const Edge& of, std::int64_t column) const {
    Pack<float, V> sum = load<V>(key + of.source * key_width + column);
    if (edge != nullptr) add(sum, edge + of.number * key_width + column);
    return sum;
  }

  template <int V>
  __device__ Pack<float, V> values(const Edge& of, std::int64_t column) const {
    Pack<float, V> sum = load<V>(value + of.source * value_width + column);
    if (edge != nullptr && score == Score::dot) add(sum, edge + of.number * value_width + column);
    return sum;
  }

  /// A lane's part of the other two scores.
  template <int V>
  __device__ float part_of_score(const Edge& of, const Head& at, const Lane& lane) const {
    float total = 0;
    lane.for_each_pack<V>(at, key_columns, [&](std::int64_t column) {
      const Pack<float, V> sent = keys<V>(of, column);
      const Pack<float, V> own = load<V>(query + of.target * key_width + column);
      for (int k = 0; k < V; ++k) {
        total += score == Score::dot
                     ? own.at[k] * sent.at[k]
                     : vector[column + k] * rectified(own.at[k] + sent.at[k], factor);
      }
    });
    return total;
  }

  __device__ float from_parts(float total) const {
    return score == Score::dot ? total * factor : total;
  }

  /// `scores` are in the sorted order. GAT's cost less to compute than to store.
  __device__ float score_of(const float* scores, std::int64_t place, const Edge& of,
                            std::int64_t head) const {
    return scores == nullptr ? rectified(argument(of, head), factor) : scores[place * heads + head];
  }

  __device__ float weight(const float* normalizers, float of_edge, const Edge& of,
                          std::int64_t head) const {
    const float* found = normalizers + 2 * of.target * heads + head;
    return found[heads] == 0 ? 0 : shifted_exp(of_edge, found[0]) / found[heads];
  }

  /// Dropout's factor. It draws as the CPU does.
  __device__ float kept(const Edge& of, std::int64_t head) const {
    if (dropout == 0) return 1;
    return random_bits(*seed, of.number * heads + head) >> 32 >= least_kept ? kept_scale : 0;
  }
};

/// Writes the scores of `gatv2` and `dot`, and gives null for `gat`.
const float* score_edges(const Context& context, const Scoring& scoring);

}  // namespace edgewise::cuda
