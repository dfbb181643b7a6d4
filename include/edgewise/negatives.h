// Negative examples for link prediction: pairs of nodes that no edge joins. In `Entries`, the rows
// are the sources. Nothing here multiplies ids, or takes memory for each node.
#pragma once

#include <cstdint>
#include <optional>

#include "edgewise/sparse.h"

namespace edgewise {

/// What may be drawn. Only a bipartite pair may have equal ends.
enum class Pairs : std::uint8_t {
  bipartite,
  directed,
  /// An edge rules out both directions, and a pair is drawn once, in either.
  undirected,
  /// Likewise, but pairs are listed with the smaller end first, and then all again, reversed. Both
  /// directions are counted.
  mirrored,
};

/// `count` distinct absent edges, or all if there are fewer. Every choice and every order is
/// equally likely. `ends` receives the sources, and then the targets.
void draw_absent_edges(const Entries& edges, Pairs pairs, std::int64_t count, std::uint64_t seed,
                       const Result& ends, Executor& executor = default_executor());

/// The graph that each node belongs to. Neither nodes nor edges need be in the graphs' order.
struct BatchOfEdges {
  Indices sources;
  Indices targets;
  Indices source_graphs;
  Indices target_graphs;  // read for bipartite pairs only
};

/// The same within each graph in turn. Without a `count`, a graph gets `ratio` for each edge.
void draw_absent_edges_by_graph(const BatchOfEdges& batch, Pairs pairs,
                                std::optional<std::int64_t> count, double ratio, std::uint64_t seed,
                                const Result& ends, Executor& executor = default_executor());

/// Writes for each edge a target that its source has no edge to, uniformly and independently. It
/// may be the source itself only with `allows_loops`. Throws if a source has no such target.
void draw_absent_targets(const Entries& edges, bool allows_loops, std::uint64_t seed,
                         std::int64_t* targets, Executor& executor = default_executor());

/// Whether every source has such a target.
bool has_absent_targets(const Entries& edges, bool allows_loops,
                        Executor& executor = default_executor());

}  // namespace edgewise
