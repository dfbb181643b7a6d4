// What training and scoring a ranking of links needs. A pattern here lists each node's neighbours.
// Its columns must ascend in each row, and one that repeats counts once.
#pragma once

#include <cstdint>

#include "edgewise/sparse.h"

namespace edgewise {

/// For each of `rows`, the nodes from `begin` up to `end` that are neither in that row of `known`
/// nor the row's own number.
struct Strangers {
  Pattern known;
  Indices rows;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Writes `count` strangers for each row, drawn uniformly and independently, or -1 if it has none.
void draw_false_ends(const Strangers& strangers, std::int64_t count, std::uint64_t seed,
                     std::int64_t* ends, Executor& executor = default_executor());

/// `targets` has equally many for each of `sources`. Writes for each target how many columns its
/// row shares with its source's. A target of -1 shares none.
void count_common_neighbours(const Pattern& of_sources, const Pattern& of_targets, Indices sources,
                             Indices targets, std::int64_t* counts,
                             Executor& executor = default_executor());

/// For each row, `length` nodes and their scores, best first. Of equal scores, the lower node comes
/// first. An empty place has the node -1 and the score -infinity.
struct Rankings {
  std::int64_t* nodes = nullptr;
  float* scores = nullptr;
  std::int64_t length = 0;
};

/// Merges the strangers into `best`, which must not hold them yet. `scores` is float32, with a row
/// for each of their rows and a column for each node of their range. NaN and -infinity never enter.
void rank_strangers(const Strangers& strangers, Input scores, const Rankings& best,
                    Executor& executor = default_executor());

}  // namespace edgewise
