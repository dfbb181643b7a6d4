// A task reduces the short rows that start in it. A hub leaves a partial result in each task that
// it crosses, and those are combined afterwards, in order.
#include "ops/row_reduction.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime/row_tasks.h"

namespace edgewise {
namespace {

constexpr std::int64_t kMaxBlockBytes = 32 << 10;
constexpr std::int64_t kMaxRepeats = 4;

/// What is written, or read again, within a block shares the first level with what streams by.
std::int64_t block_bytes() { return std::min(first_level_cache_bytes() / 2, kMaxBlockBytes); }

struct Tile {
  std::int64_t column;
  int width;
  cpu::ReduceKernel kernel;
};

struct Placement {
  void* data;
  std::int64_t stride;
  const std::int32_t* rows = nullptr;
  bool bypasses_cache = false;
};

/// One thread's memory for a block of results.
struct Workspace {
  alignas(kCacheLine) std::array<char, kMaxBlockBytes> totals;
  std::array<std::int64_t, kMaxBlockBytes / sizeof(float)> winners;
  Scratch scratch;
};

class Reducer {
 public:
  Reducer(const RowReduction& job, const MessageSource& source)
      : job_(job),
        source_(source),
        offsets_(job.offsets.data()),
        rows_(job.out.rows),
        width_(job.columns.end - job.columns.begin),
        total_size_(size_of(accumulator_of(job.out.dtype))),
        tasks_(job.offsets, kPieceEdges) {
    const MessageSource::Traits traits = source.traits();
    cut_tiles(traits);
    block_rows_ = block_bytes() / (tiles_.front().width * total_size_);
    if (traits.is_consecutive && (tiles_.size() > 1 || !traits.is_dense)) {
      block_edges_ = block_bytes() / (width_ * size_of(traits.dtype)) + 16;
    }
    const Output& out = job.out;
    const auto on_line = [](auto bytes) { return bytes % kCacheLine == 0; };
    bypass_cache_ = out.size() * size_of(out.dtype) > last_level_cache_bytes() / 2 &&
                    on_line(reinterpret_cast<std::uintptr_t>(out.at(0, job.columns.begin))) &&
                    on_line(out.row_bytes()) &&
                    std::all_of(tiles_.begin(), tiles_.end(), [&](const Tile& tile) {
                      return on_line(tile.width * size_of(out.dtype));
                    });
    writes_directly_ = !is_half(out.dtype) && job.reduce != Reduce::mean && job.epilogue.is_empty();
    if (tasks_.count() > 1) {
      hubs_.assign(tasks_.count() * out.batch, -1);
      partials_ = Storage(2 * std::ssize(hubs_) * width_, total_size_);
      if (job.winners.data) partial_winners_ = Buffer<std::int64_t>(2 * std::ssize(hubs_) * width_);
    }
  }

  void run(Executor& executor) {
    const std::int64_t steps = std::min(kPieceEdges, tasks_.position_of(rows_));
    parallel_for(executor, tasks_.count() * job_.out.batch, grain_for(steps * (4 + width_ / 2) / 2),
                 [&](std::int64_t begin, std::int64_t end) {
                   Workspace workspace;
                   tasks_.for_each(begin, end,
                                   [&](auto task, Range rows) { run_task(task, rows, workspace); });
                   if (bypass_cache_) cpu::finish_bypassing();
                 });
    std::vector<std::int64_t> hub_tasks;
    for (std::int64_t task = 0; task < std::ssize(hubs_); ++task) {
      if (hubs_[task] >= 0) hub_tasks.push_back(task);
    }
    parallel_for(executor, std::ssize(hub_tasks), grain_for(16 * width_),
                 [&](std::int64_t begin, std::int64_t end) {
                   Workspace workspace;
                   for (std::int64_t i = begin; i < end; ++i) join_pieces(hub_tasks[i], workspace);
                   if (bypass_cache_) cpu::finish_bypassing();
                 });
  }

 private:
  void cut_tiles(const MessageSource::Traits& traits) {
    const cpu::Kernels& kernels = cpu::kernels_for(traits.dtype);
    const cpu::Combine combine =
        choose_combine(job_.reduce, traits.is_weighted, job_.winners.data != nullptr);
    const std::int64_t head = traits.head_width > 0 ? traits.head_width : job_.out.width;
    const std::int64_t widest = kernels.tile_width(combine);
    // Masking whole vectors of edges is wasted on a handful.
    const bool has_long_runs = traits.is_dense && offsets_[rows_] - offsets_[0] >= 6 * rows_;
    for (std::int64_t column = job_.columns.begin; column < job_.columns.end;) {
      const std::int64_t left = std::min(head - column % head, job_.columns.end - column);
      const auto width =
          static_cast<int>(left < widest ? left : std::min(left / widest, kMaxRepeats) * widest);
      const cpu::ReduceKernel narrow = traits.has_whole_rows && width == job_.out.width
                                           ? kernels.reduce_narrow(combine, width, has_long_runs)
                                           : nullptr;
      tiles_.push_back({column, width, narrow ? narrow : kernels.reduce(combine, width)});
      column += width;
    }
    // The widest comes first, since it sizes the blocks.
    std::swap(tiles_.front(), *std::max_element(tiles_.begin(), tiles_.end(),
                                                [](const Tile& left, const Tile& right) {
                                                  return left.width < right.width;
                                                }));
  }

  std::int64_t length_of(std::int64_t row) const { return offsets_[row + 1] - offsets_[row]; }

  void run_task(std::int64_t task, Range rows, Workspace& workspace) {
    const std::int64_t batch = task / tasks_.count();
    std::int64_t row = rows.begin;
    if (row > 0) {
      const std::int64_t piece = task % tasks_.count() - tasks_.position_of(row - 1) / kPieceEdges;
      if (piece * kPieceEdges < length_of(row - 1)) {
        reduce_piece(batch, row - 1, piece, 2 * task, workspace);
      }
    }
    std::int64_t short_end = rows.end;
    if (tasks_.ends_in_hub(rows)) {
      hubs_[task] = --short_end;
      reduce_piece(batch, short_end, 0, 2 * task + 1, workspace);
    }
    while (row < short_end) {
      std::int64_t block_end = std::min(short_end, row + block_rows_);
      if (offsets_[block_end] - offsets_[row] > block_edges_) {
        block_end = std::lower_bound(offsets_ + row + 1, offsets_ + block_end,
                                     offsets_[row] + block_edges_) -
                    offsets_;
      }
      for (const Tile& tile : tiles_) reduce_block(batch, row, block_end - row, tile, workspace);
      row = block_end;
    }
  }

  void call_kernel(const Tile& tile, std::int64_t batch, const std::int64_t* offsets,
                   std::int64_t rows, const Placement& to, Workspace& workspace) const {
    const Messages messages = source_.load(
        {batch, offsets[0], offsets[rows], tile.column, tile.width}, workspace.scratch);
    tile.kernel({offsets, rows, messages.sources, messages.weights, messages.x, messages.stride,
                 messages.x_size, tile.width, to.data, to.stride, to.rows, to.bypasses_cache,
                 workspace.winners.data()});
  }

  /// The place in the output of the rows from `row` on.
  Placement placement(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    if (job_.out_rows)
      return {job_.out.at(0, column), job_.out.width, job_.out_rows + row, bypass_cache_};
    return {job_.out.at(batch * rows_ + row, column), job_.out.width, nullptr, bypass_cache_};
  }

  void reduce_block(std::int64_t batch, std::int64_t row, std::int64_t rows, const Tile& tile,
                    Workspace& workspace) const {
    if (writes_directly_) {
      call_kernel(tile, batch, offsets_ + row, rows, placement(batch, row, tile.column), workspace);
    } else {
      call_kernel(tile, batch, offsets_ + row, rows, {workspace.totals.data(), tile.width},
                  workspace);
      finish(batch, row, rows, tile.column, tile.width, workspace);
    }
    if (!job_.winners.data) return;
    for (std::int64_t i = 0; i < rows; ++i) {
      std::int64_t* names = winners_at(batch, row + i, tile.column);
      if (length_of(row + i) == 0) {
        std::fill_n(names, tile.width, job_.winners.none);
      } else {
        name_winners(workspace.winners.data() + i * tile.width, tile.width, offsets_[row], names);
      }
    }
  }

  void reduce_piece(std::int64_t batch, std::int64_t row, std::int64_t piece, std::int64_t slot,
                    Workspace& workspace) const {
    const std::int64_t begin = offsets_[row] + piece * kPieceEdges;
    const std::array offsets = {begin, std::min(begin + kPieceEdges, offsets_[row + 1])};
    for (const Tile& tile : tiles_) {
      const std::int64_t at = slot * width_ + tile.column - job_.columns.begin;
      call_kernel(tile, batch, offsets.data(), 1, {partials_.data() + at * total_size_, 0},
                  workspace);
      if (job_.winners.data) {
        name_winners(workspace.winners.data(), tile.width, begin, &partial_winners_[at]);
      }
    }
  }

  /// A hub's first piece is in the odd slot of its task, and the rest in the next tasks' even ones.
  void join_pieces(std::int64_t task, Workspace& workspace) const {
    const std::int64_t batch = task / tasks_.count();
    const std::int64_t row = hubs_[task];
    const std::array<std::int64_t, 2> offsets = {0, ceil_div(length_of(row), kPieceEdges)};
    std::vector<std::int32_t> slots(offsets[1] + cpu::kMaxLookahead, 1);
    for (std::int32_t piece = 1; piece < offsets[1]; ++piece) slots[piece] = 2 * piece;

    const cpu::Kernels& kernels = cpu::kernels_for(accumulator_of(job_.out.dtype));
    const cpu::Combine combine = choose_combine(job_.reduce, false, job_.winners.data != nullptr);
    const std::int64_t widest = kernels.tile_width(combine);
    for (std::int64_t done = 0; done < width_; done += widest) {
      const auto width = static_cast<int>(std::min(widest, width_ - done));
      const std::int64_t at = 2 * task * width_ + done;
      const std::int64_t column = job_.columns.begin + done;
      kernels.reduce(combine, width)(
          {offsets.data(), 1, slots.data(), nullptr, partials_.data() + at * total_size_, width_, 0,
           width, workspace.totals.data(), 0, nullptr, false, workspace.winners.data()});
      finish(batch, row, 1, column, width, workspace);
      for (int i = 0; job_.winners.data && i < width; ++i) {
        winners_at(batch, row, column)[i] =
            partial_winners_[at + slots[workspace.winners[i]] * width_ + i];
      }
    }
  }

  void finish(std::int64_t batch, std::int64_t row, std::int64_t rows, std::int64_t column,
              int width, Workspace& workspace) const {
    const Placement to = placement(batch, row, column);
    cpu::FinishArgs args = {.totals = workspace.totals.data(),
                            .totals_stride = width,
                            .rows = rows,
                            .width = width,
                            .out = to.data,
                            .stride = to.stride,
                            .offsets = job_.reduce == Reduce::mean ? offsets_ + row : nullptr,
                            .out_rows = to.rows,
                            .bypass_cache = to.bypasses_cache};
    job_.epilogue.place(to.rows ? 0 : row, column, args);
    // In place, a last vector that overlapped its neighbour would be finished twice.
    const bool is_whole_panel = job_.self_panel.data && job_.self_panel.width == width;
    if (args.self && is_whole_panel && !to.rows && !is_half(job_.out.dtype)) {
      add_self_from_panel(row, args, workspace);
    }
    cpu::kernels_for(job_.out.dtype).finish(args);
  }

  /// Takes the steps of `args` up to the self term, in place, and strikes them from `args`.
  void add_self_from_panel(std::int64_t row, cpu::FinishArgs& args, Workspace& workspace) const {
    cpu::kernels_for(job_.out.dtype)
        .finish({.totals = args.totals,
                 .totals_stride = args.width,
                 .rows = args.rows,
                 .width = args.width,
                 .out = workspace.totals.data(),
                 .stride = args.width,
                 .offsets = std::exchange(args.offsets, nullptr),
                 .scale = std::exchange(args.scale, nullptr),
                 .self_scale = std::exchange(args.self_scale, nullptr),
                 .self = job_.self_panel.at(row)});
  }

  std::int64_t* winners_at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return job_.winners.data + (batch * rows_ + row) * job_.out.width + column;
  }

  void name_winners(const std::int64_t* positions, int count, std::int64_t first_edge,
                    std::int64_t* names) const {
    if (job_.winners.edge_ids.size() == 0) {
      for (int i = 0; i < count; ++i) names[i] = first_edge + positions[i];
      return;
    }
    job_.winners.edge_ids.visit([&](const auto* ids) {
      for (int i = 0; i < count; ++i) names[i] = ids[first_edge + positions[i]];
    });
  }

  const RowReduction& job_;
  const MessageSource& source_;
  const std::int64_t* offsets_;
  std::int64_t rows_;
  std::int64_t width_;
  std::int64_t total_size_;
  RowTasks tasks_;  // for each matrix of the batch
  std::vector<Tile> tiles_;
  std::int64_t block_rows_ = 0;
  std::int64_t block_edges_ = kMaxBlockEdges;
  bool bypass_cache_ = false;
  bool writes_directly_ = false;
  std::vector<std::int64_t> hubs_;  // the long row that starts in each task, or -1
  Storage partials_;                // [2 * tasks, width]
  Buffer<std::int64_t> partial_winners_;
};

}  // namespace

cpu::Combine choose_combine(Reduce reduce, bool weighted, bool tracks_winners) {
  using cpu::Combine;
  if (reduce == Reduce::mul) return Combine::mul;
  if (reduce == Reduce::min) {
    if (tracks_winners) return Combine::argmin;
    return weighted ? Combine::weighted_min : Combine::min;
  }
  if (reduce == Reduce::max) {
    if (tracks_winners) return Combine::argmax;
    return weighted ? Combine::weighted_max : Combine::max;
  }
  return weighted ? Combine::weighted_sum : Combine::sum;
}

void reduce_rows(const RowReduction& job, const MessageSource& source, Executor& executor) {
  if (job.out.size() > 0) Reducer(job, source).run(executor);
}

}  // namespace edgewise
