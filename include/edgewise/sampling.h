// Multi-hop neighbour sampling. A sample depends on its seed, and never on the thread count.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/recycling.h"
#include "edgewise/result.h"

namespace edgewise {

// Times are int64 or float64, and the two compare exactly. NaN is an error.

struct NodeType {
  std::int64_t count = 0;
  std::optional<Input> times = {};
};

/// The edges of one type. Edge i leads from `sources[i]` to `targets[i]`.
struct Relation {
  int source_type = 0;
  int target_type = 0;
  Indices sources = {};
  Indices targets = {};
  /// Without these, an edge has the time of its source, if that has one.
  std::optional<Input> times = {};
  /// Finite and not negative. An edge of weight 0 is never drawn.
  std::optional<std::span<const double>> weights = {};
};

enum class EdgePart : std::uint8_t { source, target, id };

/// Some sampled edges: the graph's id of each, and the position of its source among `nodes`.
struct DrawnEdges {
  std::span<const std::int64_t> ids;
  std::span<const std::int64_t> sources;
  std::span<const std::int64_t> nodes;
};

/// A checked copy of a graph, laid out for sampling. Copies share their storage.
class SamplingGraph {
 public:
  /// `always_wide` stores 64-bit ids even where 32 bits would do.
  SamplingGraph(std::span<const NodeType> node_types, std::span<const Relation> relations,
                Executor& executor = default_executor(), bool always_wide = false);

  /// One type of node, and edges that are already sorted by target. `sources` is not copied: it
  /// must stay unchanged for as long as `owner` is held.
  SamplingGraph(std::span<const std::int64_t> offsets, Indices sources,
                std::shared_ptr<const void> owner, Executor& executor = default_executor());

  int num_node_types() const;
  int num_relations() const;
  std::int64_t num_nodes(int type) const;
  std::int64_t num_edges(int relation) const;
  int source_type(int relation) const;
  int target_type(int relation) const;

  std::int64_t count_edges_into(int relation, Indices targets,
                                Executor& executor = default_executor()) const;

  /// That part of every edge into each of `targets`. A node's edges come by time and then by id,
  /// with those of weight 0 last.
  void list_edges_into(int relation, Indices targets, EdgePart part, const Result& out,
                       Executor& executor = default_executor()) const;

  /// False if the caller's `sources` no longer give the `drawn` edges; true if they are all still
  /// those that this was made from. Between the two, it says whichever is quicker to find.
  bool has_sources(int relation, Indices sources, const DrawnEdges& drawn,
                   Executor& executor = default_executor()) const;

  struct State;

 private:
  friend class LinkSampler;
  friend class NeighborSampler;
  const State& state() const { return *state_; }

  std::shared_ptr<const State> state_;
};

/// Which edges a sample holds: those drawn, those and their reverses, or all among its nodes.
enum class Subgraph : std::uint8_t { directional, bidirectional, induced };

struct SamplingOptions {
  /// For each relation and hop, how many edges to draw into each node; -1 takes them all.
  std::vector<std::vector<std::int64_t>> fanouts;
  bool replace = false;
  /// Each seed grows a tree that shares no node with another. A graph with times implies it.
  bool disjoint = false;
  /// Takes the latest edges up to the seed's time, rather than any of them.
  bool most_recent = false;
  /// Layer-neighbour sampling (LABOR). Each node's draw has the same distribution, but the nodes of
  /// a hop prefer the same neighbours, so that the sample has fewer of them.
  bool labor = false;
  Subgraph subgraph = Subgraph::directional;
  /// For `bidirectional`: the relation whose edges each relation receives reversed, or -1. By
  /// default, each relation within one node type receives its own.
  std::vector<int> mirrors = {};
  /// The most that one thread may spend on arrays with an entry for every node. Node types that do
  /// not fit are numbered through a hash table.
  std::int64_t dense_bytes = 64 << 20;
  /// How many samples' memory is kept for reuse.
  int spares = 4;
  /// Gives each edge its place in `list_edges_into` all the nodes, instead of its id. Only for a
  /// directional subgraph, where no edge has weight 0.
  bool numbers_by_place = false;
};

struct Seeds {
  int type = 0;
  Indices nodes = {};
  /// A seed's tree holds no edge later than this. By default, it is the node's own time.
  std::optional<Input> times = {};
};

struct SampledNodes {
  /// The graph's id of each: the seeds as they were given, then each hop's new nodes.
  IdList ids;
  /// If disjoint, the number of each node's seed, counted through all the seeds.
  IdList trees;
  /// The number of seeds, then of each hop's new nodes.
  std::vector<std::int64_t> per_hop;
};

/// Edges sorted by target. Their ends are positions in `SampledNodes::ids`.
struct SampledEdges {
  /// The sources, directly followed by the targets.
  IdList ends;
  /// The graph's number for each. A reversed edge has that of its original, in the mirror.
  IdList ids;
  /// Empty unless the subgraph is directional.
  std::vector<std::int64_t> per_hop;
};

struct Sample {
  std::vector<SampledNodes> nodes;  // by type
  std::vector<SampledEdges> edges;  // by relation
  /// From a LinkSampler: the positions of its links' sources, followed by those of their targets.
  IdList link_ends;
};

/// A caller's own memory for each relation's ends and then its ids, which saves it a copy. A list
/// that outgrows its room moves to a block.
using EdgeRooms = std::span<const std::span<char>>;

/// Draws the edges into the seeds, then those into each node that is new, and so on. Copies share
/// their memory, and any number of threads may use one sampler at once.
class NeighborSampler {
 public:
  NeighborSampler(SamplingGraph graph, SamplingOptions options);

  const SamplingGraph& graph() const;
  const SamplingOptions& options() const;

  /// `seeds` holds each node type at most once. A repeated seed draws its own neighbours; edges
  /// that leave it, unless the trees are disjoint, leave its first copy.
  Sample sample(std::span<const Seeds> seeds, std::uint64_t random_seed,
                Executor& executor = default_executor(), EdgeRooms rooms = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace edgewise
