// Gathering, and the ops that pair an edge's two ends.
#include "kernels/cuda/dots.h"

namespace edgewise::cuda {
namespace {

struct Product {
  __device__ float operator()(float a, float b, std::int64_t, std::int64_t) const { return a * b; }
};

template <typename T, int V>
__device__ Pack<float, V> load_end(const Operand& end, std::int64_t row, std::int64_t width,
                                   std::int64_t column) {
  if (row < 0) return {};
  const T* values = static_cast<const T*>(end.values);
  return load<V>(values + row * width + column, scale_at(end.scale, row));
}

template <typename T, int V>
void pair_rows(const Context& context, const EdgeRows& shape, Pairing op, const Operand& a,
               const Operand& b, T* out) {
  const std::int64_t width = shape.width;
  const int lanes = lanes_for(width / V);
  for_each_row(context, shape.edges, lanes, [=] __device__(std::int64_t edge, int lane) {
    const std::int64_t source = end_of(a.ends, edge);
    const std::int64_t target = op == Pairing::copy ? -1 : end_of(b.ends, edge);
    for (std::int64_t i = std::int64_t{lane} * V; i < width; i += std::int64_t{lanes} * V) {
      Pack<float, V> left = load_end<T, V>(a, source, width, i);
      const Pack<float, V> right = load_end<T, V>(b, target, width, i);
      for (int k = 0; k < V; ++k) {
        if (op == Pairing::add) left.at[k] += right.at[k];
        if (op == Pairing::sub) left.at[k] -= right.at[k];
        if (op == Pairing::div) left.at[k] /= right.at[k];
      }
      store(left, out + edge * width + i);
    }
  });
}

void check_ptr(const Context& context, const Ends& ends, std::int64_t edges) {
  if (ends.ptr == nullptr) return;
  for_each_row(context, ends.index.bound + 1, 1, [=] __device__(std::int64_t row, int) {
    check_boundary(ends.ptr, ends.index.bound, edges, row);
  });
}

}  // namespace

void sddmm(const Context& context, const EdgeRows& shape, Pairing op, const Operand& a,
           const Operand& b, void* out) {
  check_ptr(context, a.ends, shape.edges);
  visit_dtype(shape.dtype, [&]<typename T>(T) {
    T* rows = static_cast<T*>(out);
    if (op == Pairing::dot) return dot_rows(context, shape, a, b, Product{}, rows);
    const bool packs = fits_packs<T>(shape.width, {a.values, b.values, out});
    (packs ? pair_rows<T, kPack> : pair_rows<T, 1>)(context, shape, op, a, b, rows);
  });
}

}  // namespace edgewise::cuda
