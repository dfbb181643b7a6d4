// Edge softmax, and the gradients whose terms compare an edge with its row.
#include "kernels/cuda/dots.h"
#include "kernels/cuda/tiled_reduction.h"

namespace edgewise::cuda {
namespace {

/// out = value(its position, its row's position), or 0 for an edge in no row.
template <typename Value>
void map_edges(const Context& context, Ends groups, std::int64_t edges, std::int64_t width,
               float* out, const Value& value) {
  const int lanes = lanes_for(width);
  for_each_row(context, edges, lanes, [=] __device__(std::int64_t edge, int lane) {
    const std::int64_t row = end_of(groups, edge);
    for (std::int64_t i = lane; i < width; i += lanes) {
      out[edge * width + i] = row < 0 ? 0 : value(edge * width + i, row * width + i);
    }
  });
}

/// What each winner gets of its row's gradient.
float* share_out(const Context& context, const Segments& segments, const Messages& messages,
                 const float* grad, const float* result) {
  const std::int64_t count = segments.rows * messages.width;
  auto* shares = context.workspace<float>(count);
  sum_terms(context, Paired{{segments, messages}, Term::tie, result}, shares);
  for_each_row(context, count, 1,
               [=] __device__(std::int64_t i, int) { shares[i] = grad[i] / fmaxf(shares[i], 1); });
  return shares;
}

struct Normalised {
  const float* src;
  const float* peaks;
  const float* totals;

  __device__ float operator()(std::int64_t at, std::int64_t row) const {
    return shifted_exp(src[at], peaks[row]) / (totals[row] == 0 ? 1 : totals[row]);
  }
};

struct Centred {
  const float* grad;
  const float* result;
  const float* means;

  __device__ float operator()(std::int64_t at, std::int64_t row) const {
    return result[at] * (grad[at] - means[row]);
  }
};

struct Won {
  const float* src;
  const float* result;
  const float* shares;

  __device__ float operator()(std::int64_t at, std::int64_t row) const {
    return wins(src[at], result[row]) ? shares[row] : 0;
  }
};

struct WonByWeight {
  const float* weight;
  const float* shares;

  __device__ float operator()(float x, float result, std::int64_t item, std::int64_t row) const {
    return wins(x * weight[item], result) ? shares[row] * x : 0;
  }
};

}  // namespace

void softmax(const Context& context, const Segments& segments, Ends groups, std::int64_t width,
             const float* src, float* out) {
  auto* peaks = context.workspace<float>(segments.rows * width);
  auto* totals = context.workspace<float>(segments.rows * width);
  const Messages scores = {src, DType::float32, width};
  reduce(context, segments, scores, {Reduce::max, peaks});
  sum_terms(context, Paired{{segments, scores}, Term::exponential, peaks}, totals);
  map_edges(context, groups, segments.edges, width, out, Normalised{src, peaks, totals});
}

void softmax_backward(const Context& context, const Segments& segments, Ends groups,
                      std::int64_t width, const float* grad, const float* result, float* out) {
  auto* means = context.workspace<float>(segments.rows * width);
  reduce(context, segments, {grad, DType::float32, width, result, width}, {Reduce::sum, means});
  map_edges(context, groups, segments.edges, width, out, Centred{grad, result, means});
}

void extreme_backward(const Context& context, const Segments& segments, Ends groups,
                      std::int64_t width, const float* grad, const float* src, const float* result,
                      float* out) {
  const float* shares = share_out(context, segments, {src, DType::float32, width}, grad, result);
  map_edges(context, groups, segments.edges, width, out, Won{src, result, shares});
}

void spmm_extreme_backward(const Context& context, const PlannedGraph& graph,
                           const Messages& messages, const float* grad, const float* result,
                           float* grad_x, float* grad_weight) {
  const float* shares = share_out(context, graph.incoming, messages, grad, result);
  Messages returning = messages;
  returning.x = result;
  const auto* x = static_cast<const float*>(messages.x);
  sum_terms(context, Paired{{graph.outgoing, returning}, Term::share, x, shares}, grad_x);
  if (grad_weight == nullptr) return;
  dot_rows(context, {graph.incoming.edges, messages.width, messages.heads}, {x, {graph.sources}},
           {result, {graph.targets}}, WonByWeight{messages.weight, shares}, grad_weight);
}

}  // namespace edgewise::cuda
