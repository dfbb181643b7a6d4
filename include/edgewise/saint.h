// The steps of a GraphSAINT loader (Zeng et al., 2020).
#pragma once

#include <cstdint>

#include "edgewise/sparse.h"

namespace edgewise {

/// The positions of independent entries, in proportion to 1 / their row's size + 1 / their column's
/// size. A row of `by_column` lists the positions in one column. Unless most rows are empty, the
/// time does not grow with the graph.
void draw_saint_edges(const Pattern& graph, const Pattern& by_column, std::int64_t draws,
                      std::uint64_t seed, const Result& positions,
                      Executor& executor = default_executor());

/// Ascending.
void distinct_nodes(Indices nodes, std::int64_t num_nodes, const Result& distinct,
                    Executor& executor = default_executor());

/// A row of `samples` lists the nodes of one subgraph. Writes how many of those hold each node, and
/// both ends of each entry.
void count_coverage(const Pattern& graph, const Pattern& samples, std::int64_t* node_counts,
                    std::int64_t* entry_counts, Executor& executor = default_executor());

}  // namespace edgewise
