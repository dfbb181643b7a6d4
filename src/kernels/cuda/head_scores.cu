// GAT's score of each node. Both passes read the features once for each vector, and keep no
// product.
#include "kernels/cuda/dots.h"

namespace edgewise::cuda {
namespace {

/// It takes each vector's heads as further heads of a node, so that a node's row is read together.
struct NodeScores {
  EdgeRows shape;
  std::int64_t columns;
  const float* x;
  const float* vectors;
  float* out;

  template <int V>
  __device__ Pack<float, 1> sums(const Head& at, const Lane& lane) const {
    const float* row = x + (at.row - at.head / shape.heads) * shape.width;
    float total = 0;
    lane.for_each_pack<V>(at, columns, [&](std::int64_t column) {
      const Pack<float, V> values = load<V>(row + column);
      const Pack<float, V> factors = load<V>(vectors + column);
      for (int k = 0; k < V; ++k) total += values.at[k] * factors.at[k];
    });
    return {total};
  }

  __device__ void finish(const Head& at, const Pack<float, 1>& totals) const {
    const std::int64_t vector = at.head / shape.heads;
    out[(vector * shape.edges + at.row - vector) * shape.heads + at.head] = totals.at[0];
  }
};

}  // namespace

void head_scores(const Context& context, const EdgeRows& shape, std::int64_t count, const float* x,
                 const float* vectors, float* out) {
  const std::int64_t columns = shape.width / shape.heads;
  for_each_head(context, {shape.edges, count * shape.width, count * shape.heads},
                fits_packs<float>(columns, {x, vectors}),
                NodeScores{shape, columns, x, vectors, out});
}

void head_scores_backward(const Context& context, const EdgeRows& shape, std::int64_t count,
                          const float* x, const float* vectors, const float* grad, float* grad_x,
                          std::int64_t runs, float* vector_terms) {
  const std::int64_t nodes = shape.edges;
  const std::int64_t width = shape.width;
  const std::int64_t heads = shape.heads;
  const std::int64_t length = runs == 0 ? 0 : parts(nodes, runs);
  // A thread takes one column of a run of nodes.
  for_each_row(context, runs * width, 1, [=] __device__(std::int64_t item, int) {
    const std::int64_t run = item / width;
    const std::int64_t column = item - run * width;
    const float* pulls = grad + column / (width / heads);
    const std::int64_t end = min((run + 1) * length, nodes);
    for (std::int64_t k = 0; k < count; ++k) {
      float total = 0;
      for (std::int64_t node = run * length; node < end; ++node) {
        total += pulls[(k * nodes + node) * heads] * x[node * width + column];
      }
      vector_terms[(run * count + k) * width + column] = total;
    }
    for (std::int64_t node = run * length; node < end; ++node) {
      float total = 0;
      for (std::int64_t k = 0; k < count; ++k) {
        total += pulls[(k * nodes + node) * heads] * vectors[k * width + column];
      }
      grad_x[node * width + column] = total;
    }
  });
}

}  // namespace edgewise::cuda
