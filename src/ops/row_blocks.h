// The engine behind the fused ops. It hands a pass a graph's edges in blocks that stay in the
// cache: either several whole rows, or one piece of a long row, whose results the pass then merges.
// Hubs are shared between threads. The cuts depend on the graph alone, and so the results do too.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "edgewise/executor.h"
#include "edgewise/graph.h"
#include "kernels/cpu/block_kernels.h"
#include "ops/checks.h"
#include "runtime/memory.h"

namespace edgewise {

constexpr std::int64_t kMaxRowBlockEdges = 256;

/// The lists have an entry for each edge, and may be read kMaxLookahead further.
struct RowBlock {
  cpu::Runs runs;
  std::int64_t edges;
  const std::int64_t* near;  // the node whose row the edge is in
  const std::int64_t* far;   // its other end
  const std::int64_t* ids;   // the caller's number for it, if asked for
  std::int64_t first_edge;   // the block's place among the sorted edges
  std::int64_t task;         // below `count_tasks`; one thread runs a task's blocks, in order
};

/// The start of each matrix that a pass writes, or of one row of each.
struct Results {
  std::array<void*, 6> starts = {};
  /// Where a result is a batch, the rows from one of its matrices to the next.
  std::int64_t matrix_rows = 1;

  template <typename T>
  T* get(std::size_t which) const {
    return static_cast<T*>(starts[which]);
  }
};

/// One thread's instance of an op.
class RowPass {
 public:
  RowPass() = default;
  RowPass(const RowPass&) = delete;
  RowPass& operator=(const RowPass&) = delete;
  virtual ~RowPass() = default;

  virtual void run(const RowBlock& block, const Results& results) = 0;

  /// A row's results for its first `edges`, and for the `more_edges` that follow.
  struct Merge {
    std::span<const Output> shapes;
    Results results;
    std::int64_t edges;
    Results more;
    std::int64_t more_edges;
  };
  /// Adds them, unless overridden, as it must be for a batch.
  virtual void merge(const Merge& parts);
};

struct RowJob {
  /// Each with a row for every target.
  std::vector<Output> results;
  /// What is read for each edge, which sizes the blocks.
  std::int64_t row_bytes;
  bool needs_ids;
  std::function<std::unique_ptr<RowPass>()> make_pass;
};

/// Makes a `Pass` of these arguments, which must outlive the job.
template <typename Pass, typename... Arguments>
auto passes_of(const Arguments&... arguments) {
  return [&] { return std::make_unique<Pass>(arguments...); };
}

/// The most edges in a block, and the most rows.
std::int64_t block_edges(std::int64_t row_bytes);

std::int64_t count_tasks(const Graph& graph);

void for_each_row_block(const Graph& graph, const RowJob& job, Executor& executor);

/// 0, 1, 2, ...: the index of a block's own rows, or the offsets of runs of one edge.
const std::int64_t* block_positions();

template <typename T>
const T* data_of(const Input& array) {
  return static_cast<const T*>(array.data);
}

template <typename T>
cpu::Rows<T> rows_of(const Input& array, const std::int64_t* index) {
  return {data_of<T>(array), array.width, index};
}

/// Rows that a pass has computed for its block.
template <typename T>
cpu::Rows<T> block_rows(const T* values, std::int64_t width) {
  return {values, width, block_positions()};
}

/// Copies a row for each edge of the block to its place in the caller's order.
template <typename T>
void place_rows(const RowBlock& block, const T* rows, const Output& out) {
  cpu::block_kernels<T>().place_rows(out.width, block.edges, rows, block.ids,
                                     static_cast<T*>(out.data));
}

}  // namespace edgewise
