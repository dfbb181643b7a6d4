// Joining small graphs, or parts of a large one, into a batch.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/executor.h"
#include "edgewise/result.h"

namespace edgewise {

/// One graph's share of an attribute: [outer, length, inner] items, with strides in items.
struct Piece {
  const void* data = nullptr;
  std::int64_t length = 0;
  std::int64_t outer_stride = 0;
  std::int64_t stride = 0;
  std::int64_t inner_stride = 1;
};

/// What all the pieces of an attribute have in common.
struct PieceShape {
  std::int64_t outer = 1;
  std::int64_t inner = 1;
  std::int64_t item_bytes = 1;
};

/// Joins the pieces along their length, into `out` [outer, total length, inner].
///
/// `increments` is empty, or has one number for each piece, or `outer` for each. They are added
/// to the items, which are then integers of 4 or 8 bytes.
void concatenate(std::span<const Piece> pieces, PieceShape shape,
                 std::span<const std::int64_t> increments, void* out, Executor& executor);

/// Gives each of the `offsets.back()` nodes the number of its graph. `offsets` ascends from 0.
void number_graphs(std::span<const std::int64_t> offsets, std::int64_t* out, Executor& executor);

/// A graph in compressed rows, each of whose parts is a run of consecutive nodes.
struct Clusters {
  std::span<const std::int64_t> offsets;
  std::span<const std::int64_t> columns;
  std::span<const std::int64_t> part_offsets;
};

/// The edges among the nodes of some distinct `parts`, which are numbered anew in that order.
///
/// `edges` gets the rows and then the columns, or with `columns_first` the reverse, and
/// `edge_ids` each edge's position in the whole graph.
void join_clusters(const Clusters& graph, std::span<const std::int64_t> parts, bool columns_first,
                   const Result& edges, const Result& edge_ids, Executor& executor);

}  // namespace edgewise
