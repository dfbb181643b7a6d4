// Keeping some edges of a list, in their order. These ops read the list once and plan nothing, so
// they suit a graph that is seen once, as a batch is.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/result.h"

namespace edgewise {

struct KeptEdges {
  /// The sources, directly followed by their targets.
  Result edges;
  /// Whether those have 64 bits, or else 32.
  bool is_wide = true;
  /// If given, it receives whether each edge was kept.
  bool* mask = nullptr;
  /// If given, it receives the old position of each kept edge.
  const Result* positions = nullptr;
};

/// Nodes are chosen by `mask` if there is one, and otherwise by `nodes`, which may repeat.
struct ChosenNodes {
  std::optional<std::span<const bool>> mask = {};
  Indices nodes = {};
  /// How many there are to choose from. By default, up to the largest that the edges name.
  std::optional<std::int64_t> num_nodes = {};
  /// The new number of each of `nodes`, by default its last place there. A negative one drops it.
  std::optional<Indices> labels = {};
};

/// The edges from `chosen` to `chosen_targets`, or without those, the edges within `chosen`.
void edges_between(Indices sources, Indices targets, const ChosenNodes& chosen,
                   const std::optional<ChosenNodes>& chosen_targets, bool relabel,
                   const KeptEdges& out, Executor& executor = default_executor());

struct HopSearch {
  Indices seeds;
  std::int64_t hops = 0;
  std::optional<std::int64_t> num_nodes = {};
  /// Whether it goes from sources to targets, or else against the edges.
  bool is_outward = false;
  /// Whether to keep only the edges that it followed, or else all among the nodes that it reached.
  bool is_directed = false;
  bool relabel = false;
};

/// `nodes` receives those within the hops, ascending, and `places` each seed's place among them.
/// Every hop reads all the edges, so `nodes_within` is better for a deep search.
void edges_within_hops(Indices sources, Indices targets, const HopSearch& search,
                       const Result& nodes, const Result& places, const KeptEdges& out,
                       Executor& executor = default_executor());

enum class KeptLoops : std::uint8_t {
  none,  ///< the edges but for the self-loops
  only,  ///< the self-loops alone
  all,   ///< every edge
};

/// The kept edges, and then a new self-loop for each node below `added`.
void edges_by_loops(Indices sources, Indices targets, KeptLoops kept, std::int64_t added,
                    const KeptEdges& out, Executor& executor = default_executor());

bool has_self_loop(Indices sources, Indices targets, Executor& executor = default_executor());

/// Drops each edge with the probability `p`. If `is_undirected`, only edges whose source is at most
/// their target take part, and the kept ones are followed by their reverses, with their positions.
void drop_edges(Indices sources, Indices targets, double p, bool is_undirected, std::uint64_t seed,
                const KeptEdges& out, Executor& executor = default_executor());

}  // namespace edgewise
