// The part of a graph that some of its targets read.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "edgewise/executor.h"
#include "edgewise/graph.h"
#include "edgewise/result.h"

namespace edgewise {

/// The nodes that `ids` lists in increasing order, or if it is empty the first `count`.
struct NodeSet {
  std::int64_t count = 0;
  std::span<const std::int64_t> ids = {};

  std::int64_t operator[](std::int64_t place) const { return ids.empty() ? place : ids[place]; }
};

/// With `replaced`, the graph's own self-loops are left out, and each node that is both a source
/// and a target gets one, after its other edges. That of node t has the number `num_edges() + t`.
enum class Loops : std::uint8_t { kept, replaced };

/// The number of targets that have an edge.
std::int64_t count_receivers(const Graph& graph, Executor& executor = default_executor());

/// Sets `marks[id]` to 1 for each id in range, and returns whether all were. A negative id counts
/// from the end.
bool mark_nodes(Indices ids, std::span<std::uint8_t> marks);

/// Sets `marks[s]` to 1 for the source s of each edge into `targets`, and leaves the rest.
void mark_sources(const Graph& graph, NodeSet targets, Loops loops, std::span<std::uint8_t> marks,
                  Executor& executor = default_executor());

/// The edges into `targets`, sorted by target, with each end numbered by its place in its set.
/// `sources` must hold all of theirs. `edge_ids` gets their numbers in `graph`.
Graph block_of(const Graph& graph, NodeSet sources, NodeSet targets, Loops loops,
               const std::optional<Result>& edge_ids, Executor& executor = default_executor());

}  // namespace edgewise
