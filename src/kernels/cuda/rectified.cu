// GINE's messages.
#include "kernels/cuda/tiled_reduction.h"

namespace edgewise::cuda {

void rectified_sum(const Context& context, const Segments& incoming, std::int64_t width,
                   const float* x, const float* edge, float* out) {
  sum_terms(context, Joined{{incoming, {x, DType::float32, width}}, edge, nullptr, 0}, out);
}

void rectified_sum_backward(const Context& context, const Segments& outgoing, std::int64_t width,
                            const float* x, const float* edge, const float* grad, float* grad_x,
                            float* grad_edge) {
  const int lanes = lanes_for(width);
  for_each_row(context, outgoing.edges, lanes, [=] __device__(std::int64_t place, int lane) {
    const std::int64_t own = outgoing.order[place] * width;
    const float* sent = x + outgoing.owners[place] * width;
    const float* pulls = grad + outgoing.sources[place] * width;
    for (std::int64_t i = lane; i < width; i += lanes) {
      grad_edge[own + i] = sent[i] + edge[own + i] <= 0 ? 0 : pulls[i];
    }
  });
  reduce(context, of_edges(outgoing), {grad_edge, DType::float32, width}, {Reduce::sum, grad_x});
}

}  // namespace edgewise::cuda
