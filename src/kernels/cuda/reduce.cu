// Segment reduction and SpMM.
#include "kernels/cuda/tiled_reduction.h"

namespace edgewise::cuda {
namespace {

Sink<float> sums_into(float* out, const Weighted<float>& source) {
  return {{Reduce::sum, out}, nullptr, source.messages.width, source.segments};
}

}  // namespace

void reduce(const Context& context, const Segments& segments, const Messages& messages,
            const Result& result, TileShape shape) {
  if (result.reduce == Reduce::mul) throw std::invalid_argument("edgewise: CUDA has no product");
  visit_dtype(messages.dtype, [&]<typename T>(T) {
    const Weighted<T> source = {segments, messages, result.reduce == Reduce::min ? -1.0F : 1.0F};
    const Sink<T> sink = {result, static_cast<const T*>(messages.x), messages.width, segments};
    if (result.reduce == Reduce::sum || result.reduce == Reduce::mean) {
      return fold_tiles<Sum>(context, source, sink, {result.out, result.addend, result.bias},
                             shape);
    }
    fold_tiles<Greatest>(context, source, sink, {result.out}, shape);
  });
}

void sum_terms(const Context& context, const Paired& terms, float* out) {
  fold_tiles<Sum>(context, terms, sums_into(out, terms), {out, terms.own});
}

void sum_terms(const Context& context, const Joined& terms, float* out) {
  fold_tiles<Sum>(context, terms, sums_into(out, terms), {out, terms.own, terms.edge_rows});
}

}  // namespace edgewise::cuda
