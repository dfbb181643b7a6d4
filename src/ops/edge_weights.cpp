// A pass of its own keeps many misses in flight, and serves every column tile that follows.
#include "ops/edge_weights.h"

#include "ops/accumulators.h"

namespace edgewise {
namespace {

constexpr std::int64_t kAhead = cpu::kMaxLookahead;

template <typename A>
void pick_weights(const Input& weight, Indices ids, std::int64_t begin, std::int64_t end, A* out) {
  const A* values = static_cast<const A*>(weight.data);
  const std::int64_t heads = weight.width;
  const std::int64_t edges = weight.rows;
  const auto pick = [=](auto id_of) {
    if (heads == 1) {
      for (std::int64_t edge = begin; edge < end; ++edge) out[edge] = values[id_of(edge)];
      return;
    }
    for (std::int64_t edge = begin; edge < end; ++edge) {
      const A* row = values + id_of(edge) * heads;
      for (std::int64_t head = 0; head < heads; ++head) out[head * edges + edge] = row[head];
    }
  };
  if (ids.size() == 0) {
    pick([](std::int64_t edge) { return edge; });
    return;
  }
  ids.visit([&](const auto* id) {
    pick([=](std::int64_t edge) {
      __builtin_prefetch(values + id[edge + kAhead] * heads);
      return id[edge];
    });
  });
}

}  // namespace

SortedWeights sort_weights(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
                           const std::optional<Input>& source_scale, std::int64_t width,
                           Storage& storage, Executor& executor) {
  const std::int64_t edges = graph.num_edges();
  if ((!weight && !source_scale) || edges == 0) return {};
  const DType dtype = accumulator_of(weight ? weight->dtype : source_scale->dtype);
  const std::int64_t heads = weight ? weight->width : 1;
  const Indices ids = weight ? walk.edge_ids(graph, executor) : Indices();
  if (!source_scale && weight->dtype == dtype && heads == 1 && ids.size() == 0) {
    return {weight->data, dtype, edges, width};
  }
  Storage widened_storage;
  const Input values = weight ? widened(*weight, widened_storage, executor) : Input();
  storage = Storage(edges * heads, size_of(dtype));
  with_accumulator(dtype, [&]<typename A>(A) {
    A* out = reinterpret_cast<A*>(storage.data());
    parallel_for(executor, edges, grain_for(2 * heads), [&](std::int64_t begin, std::int64_t end) {
      if (weight) pick_weights(values, ids, begin, end, out);
      if (!source_scale) return;
      const A* scale = static_cast<const A*>(source_scale->data);
      walk.sources.visit([&](const auto* source) {
        for (A* head = out; head < out + heads * edges; head += edges) {
          for (std::int64_t edge = begin; edge < end; ++edge) {
            head[edge] = weight ? head[edge] * scale[source[edge]] : scale[source[edge]];
          }
        }
      });
    });
  });
  return {storage.data(), dtype, edges, width / heads};
}

}  // namespace edgewise
