// The scores that DeepWalk, node2vec and metapath2vec train: each walk's first node against the
// others. No row of the table is stored for a pair. Tables are float32 or float64.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/result.h"

namespace edgewise {

/// Gives the distinct values of `index` in the order of their first entries, and writes each
/// entry's place among them. So a walk's nodes get places near one another. A value outside [0,
/// bound) throws std::out_of_range.
void distinct_values(Indices index, std::int64_t bound, const Result& values, std::int64_t* places,
                     Executor& executor = default_executor());

/// scores[w][j] = table[walks[w][0]] . table[walks[w][j + 1]]
/// `walks` is [scores.rows, scores.width + 1].
void walk_scores(Input table, Indices walks, Output scores,
                 Executor& executor = default_executor());

/// The gradient of the table, given that of the scores.
void walk_scores_backward(Input grad, Input table, Indices walks, Output grad_table,
                          Executor& executor = default_executor());

}  // namespace edgewise
