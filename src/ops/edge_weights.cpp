// A pass of its own keeps many misses in flight, and serves every column tile that follows.
#include "ops/edge_weights.h"

#include <algorithm>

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

/// Writes each edge's target scale. Rows are short, so a loop over each would mispredict its end;
/// instead a row writes a whole run, and the next row overwrites the excess.
template <typename A>
void spread_target_scale(const Walk& walk, const A* scale, std::int64_t begin, std::int64_t end,
                         A* out) {
  constexpr std::int64_t kRun = 16;
  const std::int64_t* offsets = walk.offsets.data();
  std::int64_t row = std::ranges::upper_bound(walk.offsets, begin) - walk.offsets.begin() - 1;
  for (std::int64_t edge = begin; edge < end; ++row) {
    const A value = scale[walk.targets ? walk.targets[row] : row];
    const std::int64_t stop = std::min(offsets[row + 1], end);
    if (stop - edge <= kRun && edge + kRun <= end) {
      std::fill_n(out + edge, kRun, value);
    } else {
      std::fill(out + edge, out + stop, value);
    }
    edge = stop;
  }
}

/// Writes the product of each edge's scales.
template <typename A>
void pick_scales(const Walk& walk, const NodeScales& scales, std::int64_t begin, std::int64_t end,
                 A* out) {
  const A* scale = static_cast<const A*>(scales.source.value_or(Input()).data);
  const bool has_target = scales.target.has_value();
  if (has_target)
    spread_target_scale(walk, static_cast<const A*>(scales.target->data), begin, end, out);
  walk.sources.visit([&](const auto* source) {
    for (std::int64_t edge = begin; edge < end; ++edge) {
      out[edge] = has_target ? out[edge] * scale[source[edge]] : scale[source[edge]];
    }
  });
}

}  // namespace

SortedWeights sort_weights(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
                           const NodeScales& scales, std::int64_t width, Storage& storage,
                           Executor& executor) {
  const std::optional<Input>& source_scale = scales.source;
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
  const Storage factor_storage =
      weight && source_scale ? Storage(edges, size_of(dtype)) : Storage();
  with_accumulator(dtype, [&]<typename A>(A) {
    A* out = reinterpret_cast<A*>(storage.data());
    A* factors = weight ? reinterpret_cast<A*>(factor_storage.data()) : out;
    const std::int64_t grain = grain_for(2 * heads + (source_scale ? 6 : 0));
    parallel_for(executor, edges, grain, [&](std::int64_t begin, std::int64_t end) {
      if (weight) pick_weights(values, ids, begin, end, out);
      if (source_scale) pick_scales(walk, scales, begin, end, factors);
      if (!weight || !source_scale) return;
      for (A* head = out; head < out + heads * edges; head += edges) {
        for (std::int64_t edge = begin; edge < end; ++edge) head[edge] *= factors[edge];
      }
    });
  });
  return {storage.data(), dtype, edges, width / heads};
}

}  // namespace edgewise
