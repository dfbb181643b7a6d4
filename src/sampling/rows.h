// What a SamplingGraph stores: for each relation, the edges into each node.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "edgewise/sampling.h"
#include "graph/index_array.h"
#include "graph/lazy.h"
#include "runtime/memory.h"

namespace edgewise {

/// Each edge's source and its number.
template <typename Id>
struct Arcs {
  const Id* values;
  std::int64_t step;  ///< 2, or 1 if an edge's number is its place.

  const Id* at(std::int64_t place) const { return values + step * place; }
  std::int64_t source(std::int64_t place) const { return *at(place); }
  std::int64_t number(std::int64_t place) const { return step == 1 ? place : at(place)[1]; }
};

/// Node n's edges stand at offsets[n] up to offsets[n + 1], by time and then in the caller's order.
struct Rows {
  Buffer<std::int64_t> offsets;
  /// Each edge's source and then its number, side by side so that one cache miss fetches both.
  IndexArray arcs;
  /// As in `Arcs`. Edges that came in order need no numbers.
  std::int64_t step = 1;
  /// Instead of `arcs`: the caller's own sources, and what keeps them alive.
  Indices borrowed;
  std::shared_ptr<const void> owner;
  bool has_times = false;
  bool has_float_times = false;
  Buffer<std::int64_t> times;
  bool has_weights = false;
  Buffer<double> weights;
  Buffer<double> weight_sums;  // They start again in each row.

  template <typename Function>
  void visit_arcs(const Function& function) const {
    const Indices all = borrowed.data() != nullptr ? borrowed : arcs.view();
    all.visit([&]<typename Id>(const Id* values) { function(Arcs<Id>{values, step}); });
  }
};

struct StoredRelation {
  int source_type = 0;
  int target_type = 0;
  std::int64_t num_edges = 0;
  Rows drawable;
  /// The edges of weight 0, if there are any. Only an induced subgraph holds them.
  std::optional<Rows> weightless;

  /// For each drawable edge, a number that the edges from its source into other nodes share.
  /// Parallel edges differ in it, or else they would be drawn together.
  const Buffer<std::uint64_t>& lots(std::int64_t num_sources, Executor& executor) const;
  mutable Lazy<Buffer<std::uint64_t>> built_lots;
};

struct StoredNodes {
  std::int64_t count = 0;
  bool has_times = false;
  bool has_float_times = false;
  Buffer<std::int64_t> times;
};

struct SamplingGraph::State {
  std::vector<StoredNodes> node_types;
  std::vector<StoredRelation> relations;
  bool is_temporal = false;
};

}  // namespace edgewise
