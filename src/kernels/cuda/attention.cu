// Attention's forward pass: softmax and aggregation in one walk over the tiles. Each partial sum is
// kept relative to its own greatest score, and is rescaled when it joins another.
#include "kernels/cuda/scores.h"
#include "kernels/cuda/tiled_reduction.h"

namespace edgewise::cuda {
namespace {

struct Softmaxed {
  float peak;
  float total;  // of exp(score - peak)
  float value;  // the same, times the values

  __device__ static Softmaxed none() { return {-INFINITY, 0, 0}; }
  __device__ void absorb(const Softmaxed& later) {
    const float greatest = fmaxf(peak, later.peak);
    const float own = shifted_exp(peak, greatest);
    const float other = shifted_exp(later.peak, greatest);
    *this = {greatest, total * own + later.total * other, value * own + later.value * other};
  }
  __device__ Softmaxed of_lane(int lane) const {
    return {__shfl_sync(kWholeWarp, peak, lane), __shfl_sync(kWholeWarp, total, lane),
            __shfl_sync(kWholeWarp, value, lane)};
  }
};

template <int V>
struct Scored {
  Pack<float, V> values;  // after dropout
  float score;
};

/// A pack lies within one head, so its columns share the exponentials.
template <int V>
__device__ void take(Pack<Softmaxed, V>& totals, const Scored<V>& scored, std::int64_t /*edge*/) {
  const float peak = fmaxf(totals.at[0].peak, scored.score);
  const float earlier = shifted_exp(totals.at[0].peak, peak);
  const float weight = shifted_exp(scored.score, peak);
  const float total = totals.at[0].total * earlier + weight;
  for (int i = 0; i < V; ++i) {
    totals.at[i] = {peak, total, totals.at[i].value * earlier + scored.values.at[i] * weight};
  }
}

struct Attending : Weighted<float> {
  Scoring scoring;
  const float* scores;

  template <int V>
  struct Fetched {
    Pack<float, V> values;
    float score;  // or GAT's key
    float of_edge;
    std::int32_t number;
    std::int32_t head;
  };

  template <int V>
  __device__ Fetched<V> fetch(std::int64_t place, std::int64_t column, std::int64_t head) const {
    const Edge edge = {segments.sources[place], 0, segments.order[place]};
    const std::int64_t heads = scoring.heads;
    const bool is_gat = scores == nullptr;
    return {scoring.values<V>(edge, column),
            is_gat ? scoring.key[edge.source * heads + head] : scores[place * heads + head],
            is_gat && scoring.edge != nullptr ? scoring.edge[edge.number * heads + head] : 0,
            static_cast<std::int32_t>(edge.number), static_cast<std::int32_t>(head)};
  }

  template <int V>
  __device__ Scored<V> term(const Fetched<V>& fetched, std::int64_t row,
                            std::int64_t /*column*/) const {
    Scored<V> scored = {fetched.values, fetched.score};
    if (scores == nullptr) {
      const float own = scoring.query[row * scoring.heads + fetched.head];
      scored.score = rectified(own + (fetched.score + fetched.of_edge), scoring.factor);
    }
    const float kept = scoring.kept({0, row, fetched.number}, fetched.head);
    for (float& value : scored.values.at) value *= kept;
    return scored;
  }
};

struct Normalizing {
  Attended result;
  std::int64_t heads;
  std::int64_t columns;

  template <int V>
  __device__ void write(std::int64_t row, std::int64_t column, std::int64_t /*count*/,
                        const Pack<Softmaxed, V>& totals) const {
    const float total = totals.at[0].total;
    Pack<float, V> values;
    for (int i = 0; i < V; ++i) values.at[i] = totals.at[i].value / (total == 0 ? 1 : total);
    store(values, result.out + row * heads * columns + column);
    const std::int64_t head = column / columns;
    if (column != head * columns) return;
    result.normalizers[2 * row * heads + head] = totals.at[0].peak;
    result.normalizers[(2 * row + 1) * heads + head] = total;
  }
};

struct Scores {
  Scoring scoring;
  float* out;

  template <int V>
  __device__ Pack<float, 1> sums(const Head& at, const Lane& lane) const {
    return {scoring.part_of_score<V>(scoring.edge_at(at.row), at, lane)};
  }

  __device__ void finish(const Head& at, const Pack<float, 1>& totals) const {
    out[at.item] = scoring.from_parts(totals.at[0]);
  }
};

void report_weights(const Context& context, const Scoring& scoring, const float* scores,
                    const Attended& result) {
  const int lanes = lanes_for(scoring.heads);
  for_each_row(
      context, scoring.incoming.edges, lanes, [=] __device__(std::int64_t place, int lane) {
        const Edge edge = scoring.edge_at(place);
        for (std::int64_t head = lane; head < scoring.heads; head += lanes) {
          const float score = scoring.score_of(scores, place, edge, head);
          const float kept = scoring.reports_weights_before_dropout ? 1 : scoring.kept(edge, head);
          result.weights[edge.number * scoring.heads + head] =
              scoring.weight(result.normalizers, score, edge, head) * kept;
        }
      });
}

}  // namespace

const float* score_edges(const Context& context, const Scoring& scoring) {
  if (scoring.score == Score::gat) return nullptr;
  const EdgeRows shape = {scoring.incoming.edges, scoring.key_width, scoring.heads};
  auto* scores = context.workspace<float>(shape.edges * shape.heads);
  for_each_head(context, shape, scoring.packs_keys(), Scores{scoring, scores});
  return scores;
}

void attention(const Context& context, const Attention& given, const Attended& result) {
  const Scoring scoring = {given};
  const float* scores = score_edges(context, scoring);
  const Messages values = {given.value, DType::float32, given.value_width, nullptr, given.heads};
  fold_tiles<Softmaxed>(context, Attending{{given.incoming, values}, scoring, scores},
                        Normalizing{result, given.heads, scoring.value_columns},
                        {result.out, given.score == Score::dot ? given.edge : nullptr});
  if (result.weights != nullptr) report_weights(context, scoring, scores, result);
}

}  // namespace edgewise::cuda
