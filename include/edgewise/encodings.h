// Other descriptions of a graph's structure. Their memory follows the sizes of graph and result.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/result.h"

namespace edgewise {

/// In a line graph, the nodes are the edges, which must be distinct and sorted by source and then
/// by target. `edges` receives its sorted sources, directly followed by their targets.
///
/// Here an edge leads to each that starts where it ends.
void directed_line_graph(Indices sources, Indices targets, std::int64_t num_nodes,
                         const Result& edges, Executor& executor = default_executor());

/// Here only edges whose source is below their target are nodes, and two that share an end lead to
/// each other. `incidences` receives the numbers of the edges that touch each node in turn.
void undirected_line_graph(Indices sources, Indices targets, std::int64_t num_nodes,
                           const Result& edges, const Result& incidences,
                           Executor& executor = default_executor());

struct ReturnOptions {
  std::int64_t steps = 1;
  /// Whether a repeated edge can be taken only once. It still counts towards its source's total.
  bool merges_repeats = false;
};

/// The random-walk encoding of Dwivedi et al. (2022): out[v * steps + k] is the probability that a
/// walk from v is back after k + 1 steps. Each edge is taken with the probability 1 / total, where
/// the total is that of its source's finite `weights`, or else its degree, and at least 1.
void return_probabilities(Indices sources, Indices targets, std::span<const double> weights,
                          std::int64_t num_nodes, const ReturnOptions& options, double* out,
                          Executor& executor = default_executor());

}  // namespace edgewise
