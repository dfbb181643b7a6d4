// The rows of a gradient that are not all zero, which are called live. A few drawn rows decide
// whether to read the rest, so a dense gradient costs next to nothing. -0 is zero, and NaN is not.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/graph.h"
#include "edgewise/result.h"

namespace edgewise {

/// Lists the live rows in order, unless their share seems over `most_share`. Returns whether it
/// did.
bool find_live_rows(Input grad, double most_share, const Result& rows,
                    Executor& executor = default_executor());

/// Whether about `most_share` of the edges, or fewer, seem to lead into live rows.
bool few_edges_seem_live(const Graph& graph, Input grad, double most_share);

/// Marks with 1 the targets that have edges and a live row, and returns how many edges they have.
std::int64_t mark_live_targets(const Graph& graph, Input grad, std::span<std::uint8_t> marks,
                               Executor& executor = default_executor());

/// The edges into marked targets, in the caller's order: their numbers, and their sources followed
/// by their targets.
void edges_into(const Graph& graph, std::span<const std::uint8_t> marks, const Result& ids,
                const Result& ends, Executor& executor = default_executor());

}  // namespace edgewise
