// The engine behind segment, sorted scatter and SpMM: one output row for each run of messages.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/executor.h"
#include "edgewise/reduce.h"
#include "ops/epilogue.h"
#include "ops/messages.h"

namespace edgewise {

struct Columns {
  std::int64_t begin;
  std::int64_t end;
};

/// Where the winners of a min or max go.
struct WinnerOutput {
  std::int64_t* data = nullptr;  // in the shape of the output
  Indices edge_ids = {};         // what to call each edge; its position if empty
  std::int64_t none = 0;         // what an empty row gets
};

struct RowReduction {
  /// Row r reduces the messages offsets[r] up to offsets[r + 1].
  std::span<const std::int64_t> offsets;
  Reduce reduce;
  Output out;
  Columns columns = {0, out.width};
  Epilogue epilogue = {};
  WinnerOutput winners = {};
  /// The row of `out` that each row goes to; null to keep their order. Not for a batch or winners.
  const std::int32_t* out_rows = nullptr;
  /// A copy of `columns` of the epilogue's `self`, in whole cache lines, that is quicker to read.
  Input self_panel = {};
};

cpu::Combine choose_combine(Reduce reduce, bool weighted = false, bool tracks_winners = false);

void reduce_rows(const RowReduction& job, const MessageSource& source, Executor& executor);

}  // namespace edgewise
