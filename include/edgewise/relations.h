// Grouping typed edges, for layers that treat each relation's messages apart.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/graph.h"
#include "edgewise/result.h"

namespace edgewise {

/// The distinct (relation, target) pairs that edges lead into, sorted in that order.
struct RelationPairs {
  /// Relation r has the pairs from offsets[r] up to offsets[r + 1].
  Result offsets;
  /// Each pair's target.
  Result targets;
  /// Edges into the pairs, in the caller's order: each edge's source, and then each edge's pair.
  Result from_nodes;
  /// The same from a table with a row for each node and relation: source * num_relations +
  /// relation.
  Result from_table;
};

/// Edge i leads from `sources[i]` to `targets[i]`, and belongs to `relations[i]`.
void pair_relations(Indices sources, Indices targets, GraphSize size, Indices relations,
                    std::int64_t num_relations, const RelationPairs& out,
                    Executor& executor = default_executor());

}  // namespace edgewise
