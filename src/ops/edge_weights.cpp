// A pass of its own keeps many misses in flight, and serves every column tile that follows.
#include "ops/edge_weights.h"

#include <algorithm>
#include <utility>

#include "graph/staged_order.h"
#include "ops/accumulators.h"

namespace edgewise {
namespace {

constexpr std::int64_t kAhead = cpu::kMaxLookahead;
/// Beyond this nothing is kept for the weights, or one plan could outgrow the cache of plans.
constexpr std::int64_t kMaxKeptEdges = 1 << 25;

bool is_read_in_place(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
                      const NodeScales& scales, Executor& executor) {
  return weight && !scales.source && !is_half(weight->dtype) && weight->width == 1 &&
         walk.order == RowOrder::by_id && graph.sorted_edge_ids(executor).size() == 0;
}

bool staging_pays(const Input& weight, Indices ids) {
  return weight.width == 1 && ids.size() > 0 && ids.size() <= kMaxKeptEdges &&
         weight.rows * weight.row_bytes() > last_level_cache_bytes() / 4;
}

/// The first step of `order`.
template <typename A>
void stage_weights(const StagedOrder& order, const A* values, A* staged, Executor& executor) {
  constexpr std::int64_t kLine = kCacheLine / sizeof(A);
  const std::int64_t count = order.picks.size();
  const std::uint16_t* picks = order.picks.data();
  parallel_each(executor, ceil_div(count, order.chunk), [&](std::int64_t chunk) {
    const auto [begin, end] = nth_piece(chunk, order.chunk, count);
    const A* from = values + begin;
    const std::int64_t next_chunk = end - begin;
    std::int64_t i = begin;
    for (; i + kLine <= end; i += kLine) {
      __builtin_prefetch(values + std::min(i + next_chunk, count - 1), 0, 2);
      for (std::int64_t j = i; j < i + kLine; ++j) staged[j] = from[picks[j]];
    }
    for (; i < end; ++i) staged[i] = from[picks[i]];
  });
}

/// Replaces `values` and the `ids` that pick from them by a pair that is quicker to pick from.
void stage_if_it_pays(const Graph& graph, const Walk& walk, Input& values, Indices& ids,
                      Storage& storage, Executor& executor) {
  const StagedOrder* order =
      staging_pays(values, ids) ? walk.staged_edge_ids(graph, executor) : nullptr;
  if (order == nullptr) return;
  Storage staged(values.rows, size_of(values.dtype));
  with_accumulator(values.dtype, [&]<typename A>(A) {
    stage_weights(*order, static_cast<const A*>(values.data), reinterpret_cast<A*>(staged.data()),
                  executor);
  });
  values.data = staged.data();
  ids = order->places.view();
  storage = std::move(staged);
}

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
  Indices ids = weight ? walk.edge_ids(graph, executor) : Indices();
  if (is_read_in_place(graph, walk, weight, scales, executor)) {
    return {weight->data, dtype, edges, width};
  }
  Storage value_storage;
  Input values = weight ? widened(*weight, value_storage, executor) : Input();
  if (weight) stage_if_it_pays(graph, walk, values, ids, value_storage, executor);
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

WalkWeights::WalkWeights(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
                         const NodeScales& scales, std::int64_t width, Executor& executor)
    : kept_(Walk::kept_weights(graph)) {
  const std::int64_t edges = graph.num_edges();
  // A weight for each head is learned, and so never comes again.
  const bool may_keep = (weight ? weight->width == 1 : scales.source.has_value()) && edges > 0 &&
                        edges <= kMaxKeptEdges &&
                        !is_read_in_place(graph, walk, weight, scales, executor);
  if (may_keep) entry_ = kept_.take(walk.order, {weight, scales.source, scales.target}, executor);
  if (!entry_) {
    sorted_ = sort_weights(graph, walk, weight, scales, width, storage_, executor);
    return;
  }
  const DType dtype = accumulator_of((weight ? weight : scales.source)->dtype);
  if (entry_->sorted.data() == nullptr) {
    // From the copies, which no other thread can write to meanwhile.
    const auto& [values, source, target] = entry_->parts;
    sort_weights(graph, walk, values, {source, target}, width, entry_->sorted, executor);
    entry_->bytes += edges * size_of(dtype);
  }
  sorted_ = {entry_->sorted.data(), dtype, edges, width};
}

WalkWeights::~WalkWeights() {
  if (entry_) kept_.put(std::move(entry_));
}

}  // namespace edgewise
