// Attention's backward pass. One kernel gives each edge and head its weight and its score's
// gradient. The nodes' gradients are then sums over the tiles, weighted by one of the two.
#include "kernels/cuda/scores.h"
#include "kernels/cuda/tiled_reduction.h"

namespace edgewise::cuda {
namespace {

/// [edges, heads], in the caller's order.
struct EdgeTerms {
  float* weights;      // after dropout
  float* grad_scores;  // through GAT's leaky ReLU, or the scale of `dot`
};

/// A softmax's gradient is each weight's own, less their weighted mean. That mean is grad . out,
/// plus `reported_means` if the weights have a gradient of their own.
struct ScoreGradients {
  Scoring scoring;
  const float* scores;
  Attended result;
  const float* grad;
  const float* grad_weights;
  const float* reported_means;
  EdgeTerms out;

  template <int V>
  __device__ Pack<float, 1> sums(const Head& at, const Lane& lane) const {
    const Edge edge = scoring.edge_at(at.row);
    const float kept = scoring.kept(edge, at.head);
    float total = 0;
    lane.for_each_pack<V>(at, scoring.value_columns, [&](std::int64_t column) {
      const std::int64_t place = edge.target * scoring.value_width + column;
      const Pack<float, V> values = scoring.values<V>(edge, column);
      const Pack<float, V> pulls = load<V>(grad + place);
      const Pack<float, V> means = load<V>(result.out + place);
      for (int k = 0; k < V; ++k) total += pulls.at[k] * (kept * values.at[k] - means.at[k]);
    });
    return {total};
  }

  __device__ void finish(const Head& at, const Pack<float, 1>& totals) const {
    const Edge edge = scoring.edge_at(at.row);
    const std::int64_t item = edge.number * scoring.heads + at.head;
    const float score = scoring.score_of(scores, at.row, edge, at.head);
    const float weight = scoring.weight(result.normalizers, score, edge, at.head);
    const float kept = scoring.kept(edge, at.head);
    float pull = totals.at[0];
    if (grad_weights != nullptr) {
      pull += grad_weights[item] * (scoring.reports_weights_before_dropout ? 1 : kept) -
              reported_means[edge.target * scoring.heads + at.head];
    }
    if (scoring.score == Score::gat) {
      pull *= slope_at(scoring.argument(edge, at.head), scoring.factor);
    }
    out.weights[item] = weight * kept;
    out.grad_scores[item] = scoring.from_parts(weight * pull);
  }
};

void sum_rows(const Context& context, const Segments& segments, const Messages& messages,
              float* out) {
  reduce(context, segments, messages, {Reduce::sum, out});
}

void pull_edge_rows(const Context& context, const Scoring& scoring, const EdgeTerms& terms,
                    const float* grad, float* out) {
  const std::int64_t width = scoring.key_width;
  const int lanes = lanes_for(width);
  for_each_row(
      context, scoring.incoming.edges, lanes, [=] __device__(std::int64_t place, int lane) {
        const Edge edge = scoring.edge_at(place);
        for (std::int64_t column = lane; column < width; column += lanes) {
          const std::int64_t item = edge.number * scoring.heads + column / scoring.key_columns;
          const float own = scoring.query[edge.target * width + column];
          const float pull = terms.grad_scores[item];
          out[edge.number * width + column] =
              scoring.score == Score::dot
                  ? pull * own + terms.weights[item] * grad[edge.target * width + column]
                  : pull * scoring.vector[column] *
                        slope_at(own + scoring.keys<1>(edge, column).at[0], scoring.factor);
        }
      });
}

void pull_keys_and_queries(const Context& context, const Attention& given, const Segments& outgoing,
                           const float* grad_scores, const AttentionGradients& gradients) {
  const auto weighted = [&](const float* rows) {
    return Messages{rows, DType::float32, given.key_width, grad_scores, given.heads};
  };
  const Weighted<float> keys = {given.incoming, weighted(given.key)};
  if (given.score == Score::gat) {
    const Messages own = {grad_scores, DType::float32, given.heads};
    sum_rows(context, of_edges(given.incoming), own, gradients.query);
    sum_rows(context, of_edges(outgoing), own, gradients.key);
  } else if (given.score == Score::dot) {
    sum_terms(context, Joined{keys, given.edge, nullptr, 1}, gradients.query);
    sum_rows(context, outgoing, weighted(given.query), gradients.key);
  } else {
    const Weighted<float> queries = {outgoing, weighted(given.query)};
    const float slope = given.factor;
    sum_terms(context, Joined{keys, given.edge, given.query, slope, given.vector}, gradients.query);
    sum_terms(context, Joined{queries, given.edge, given.key, slope, given.vector, true},
              gradients.key);
    sum_terms(context, Joined{keys, given.edge, given.query, slope}, gradients.vector_terms);
  }
}

}  // namespace

void attention_backward(const Context& context, const Attention& given, const Segments& outgoing,
                        const Attended& result, const float* grad, const float* grad_weights,
                        const AttentionGradients& gradients) {
  const Scoring scoring = {given};
  const std::int64_t heads = given.heads;
  const std::int64_t items = given.incoming.edges * heads;
  float* means = nullptr;
  if (grad_weights != nullptr) {
    means = context.workspace<float>(given.incoming.rows * heads);
    sum_rows(context, of_edges(given.incoming),
             {grad_weights, DType::float32, heads, result.weights, heads}, means);
  }
  const bool is_gat = given.score == Score::gat;
  const EdgeTerms terms = {context.workspace<float>(items), is_gat && gradients.edge != nullptr
                                                                ? gradients.edge
                                                                : context.workspace<float>(items)};
  const float* added = given.score == Score::dot ? given.edge : nullptr;
  for_each_head(context, {given.incoming.edges, given.value_width, heads},
                fits_packs<float>(scoring.value_columns, {given.value, added, grad, result.out}),
                ScoreGradients{scoring, score_edges(context, scoring), result, grad, grad_weights,
                               means, terms});
  sum_rows(context, outgoing, {grad, DType::float32, given.value_width, terms.weights, heads},
           gradients.value);
  pull_keys_and_queries(context, given, outgoing, terms.grad_scores, gradients);
  if (!is_gat && gradients.edge != nullptr) {
    pull_edge_rows(context, scoring, terms, grad, gradients.edge);
  }
}

}  // namespace edgewise::cuda
