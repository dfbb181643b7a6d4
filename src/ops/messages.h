// What a row reduction reduces. A source either points into an existing matrix, or computes a small
// block of messages into scratch memory, which stays in the cache.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/array.h"
#include "kernels/cpu/kernels.h"
#include "runtime/memory.h"

namespace edgewise {

/// Rows longer than this are reduced in pieces of this length, so that a hub is shared between
/// threads and its sum does not depend on how many there are.
constexpr std::int64_t kPieceEdges = 2048;

/// The most edges in one block: short rows up to a piece's length, and the row that crosses it.
constexpr std::int64_t kMaxBlockEdges = 2 * kPieceEdges;

/// The part of a reduction that one kernel call serves.
struct MessageBlock {
  std::int64_t batch;
  std::int64_t begin;  // edges
  std::int64_t end;
  std::int64_t column;
  int width;
};

/// Edge i of a block carries weights[i] * x[sources[i]].
struct Messages {
  const void* x;
  std::int64_t stride;
  const std::int32_t* sources;
  const void* weights = nullptr;
  std::int64_t x_size = 0;
};

/// 0, 1, 2, ...: the sources of a block of consecutive rows.
const std::int32_t* consecutive_sources();

/// One thread's memory for computed messages, allocated on first use.
class Scratch {
 public:
  void* values(std::int64_t bytes);
  /// Two lists of kMaxBlockEdges entries.
  std::int64_t* rows(int which);

 private:
  Buffer<char> values_;
  Buffer<std::int64_t> rows_;
};

/// Copies indices[begin, end) to `out`, or writes begin, begin + 1, ... if `indices` is empty.
void stage_rows(Indices indices, std::int64_t begin, std::int64_t end, std::int64_t* out);

class MessageSource {
 public:
  struct Traits {
    DType dtype;
    /// A block never spans two heads. 0 if there are none.
    std::int64_t head_width = 0;
    bool is_weighted = false;
    /// Whether messages lie in consecutive rows, of a matrix or of scratch memory.
    bool is_consecutive = false;
    /// Whether, besides, those rows follow one another without a gap.
    bool is_dense = false;
    /// Whether messages are read in place from a matrix, rather than staged in scratch memory.
    bool has_whole_rows = false;
  };

  MessageSource() = default;
  MessageSource(const MessageSource&) = delete;
  MessageSource& operator=(const MessageSource&) = delete;
  virtual ~MessageSource() = default;

  virtual Traits traits() const = 0;
  virtual Messages load(const MessageBlock& block, Scratch& scratch) const = 0;
};

/// Accumulator-typed weights in the order of the sorted edges, [heads, edges].
struct SortedWeights {
  const void* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t edges = 0;
  std::int64_t head_width = 0;

  /// The weights of the head that holds `column`, from `edge` on; null if there are none.
  const void* at(std::int64_t column, std::int64_t edge) const {
    if (data == nullptr) return nullptr;
    return static_cast<const char*>(data) + (column / head_width * edges + edge) * size_of(dtype);
  }
};

/// Edge e carries row sources[e] of `x`, or row e if `sources` is empty, times its weight.
/// `x` may hold just the columns from `first_column` on. `sources` is read kMaxLookahead further.
class RowMessages final : public MessageSource {
 public:
  RowMessages(Input x, Indices sources, SortedWeights weights = {}, std::int64_t first_column = 0)
      : x_(x), sources_(sources), weights_(weights), first_column_(first_column) {}

  Traits traits() const override;
  Messages load(const MessageBlock& block, Scratch& scratch) const override;

 private:
  Input x_;
  Indices sources_;
  SortedWeights weights_;
  std::int64_t first_column_;
};

/// Edge e carries x[sources[e]] * weight[edge_ids[e]], with a weight for every column, and is then
/// weighted by `scales`.
class ProductMessages final : public MessageSource {
 public:
  ProductMessages(Input x, Indices sources, Input weight, Indices edge_ids, SortedWeights scales)
      : x_(x), sources_(sources), weight_(weight), edge_ids_(edge_ids), scales_(scales) {}

  Traits traits() const override;
  Messages load(const MessageBlock& block, Scratch& scratch) const override;

 private:
  Input x_;
  Indices sources_;
  Input weight_;
  Indices edge_ids_;
  SortedWeights scales_;
};

}  // namespace edgewise
