// For each edge and head, sums over the head's columns. A few lanes share each, by shuffles.
#pragma once

#include "kernels/cuda/packs.h"

namespace edgewise::cuda {

/// One edge's or node's head. `item` counts them all.
struct Head {
  std::int64_t item;
  std::int64_t row;
  std::int64_t head;
};

/// Which packs of a head's columns a thread takes.
struct Lane {
  int place;
  int lanes;

  template <int V, typename Body>
  __device__ void for_each_pack(const Head& at, std::int64_t columns, const Body& body) const {
    const std::int64_t first = at.head * columns;
    for (std::int64_t i = std::int64_t{place} * V; i < columns; i += std::int64_t{lanes} * V) {
      body(first + i);
    }
  }
};

/// `body.sums<V>(head, lane)` gives a lane's `Pack` of floats, and `body.finish` gets their totals.
template <int V, typename Body>
__global__ void sum_heads(std::int64_t rows, std::int64_t heads, int lanes, const Body body) {
  const std::int64_t item = row_of_thread(lanes);
  const std::int64_t row = heads == 1 ? item : item / heads;
  const Head at = {item, row, item - row * heads};
  const Lane lane = {static_cast<int>(threadIdx.x) % lanes, lanes};
  decltype(body.template sums<V>(at, lane)) totals = {};
  if (row < rows) totals = body.template sums<V>(at, lane);
  const int place = static_cast<int>(threadIdx.x) % kWarp;
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    for (float& total : totals.at) total += __shfl_sync(kWholeWarp, total, place ^ distance);
  }
  if (row < rows && lane.place == 0) body.finish(at, totals);
}

template <typename Body>
void for_each_head(const Context& context, const EdgeRows& shape, bool packs, const Body& body) {
  if (shape.heads == 0) return;
  // Two loads for each lane hide some latency, and save a shuffle.
  const int lanes = lanes_for(shape.width / shape.heads / (packs ? kPack : 1) / 2);
  launch(context, packs ? sum_heads<kPack, Body> : sum_heads<1, Body>,
         parts(shape.edges * shape.heads, kThreads / lanes), shape.edges, shape.heads, lanes, body);
}

/// Sums term(a's value, b's value, the item, b's position).
template <typename T, typename Term>
struct Dots {
  std::int64_t width;
  std::int64_t columns;
  Operand a;
  Operand b;
  Term term;
  T* out;

  template <int V>
  __device__ Pack<float, 1> sums(const Head& at, const Lane& lane) const {
    const std::int64_t source = end_of(a.ends, at.row);
    const std::int64_t target = end_of(b.ends, at.row);
    float total = 0;
    if (source < 0 || target < 0) return {total};
    lane.for_each_pack<V>(at, columns, [&](std::int64_t column) {
      const std::int64_t place = target * width + column;
      const auto left = load<V>(static_cast<const T*>(a.values) + source * width + column,
                                scale_at(a.scale, source));
      const auto right =
          load<V>(static_cast<const T*>(b.values) + place, scale_at(b.scale, target));
      for (int k = 0; k < V; ++k) total += term(left.at[k], right.at[k], at.item, place + k);
    });
    return {total};
  }

  __device__ void finish(const Head& at, const Pack<float, 1>& totals) const {
    narrow(totals.at[0], out[at.item]);
  }
};

template <typename T, typename Term>
void dot_rows(const Context& context, const EdgeRows& shape, const Operand& a, const Operand& b,
              const Term& term, T* out) {
  const std::int64_t columns = shape.width / std::max<std::int64_t>(shape.heads, 1);
  for_each_head(context, shape, fits_packs<T>(columns, {a.values, b.values}),
                Dots<T, Term>{shape.width, columns, a, b, term, out});
}

}  // namespace edgewise::cuda
