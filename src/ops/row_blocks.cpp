#include "ops/row_blocks.h"

#include <algorithm>
#include <numeric>

#include "ops/messages.h"
#include "runtime/memory.h"
#include "runtime/row_tasks.h"

namespace edgewise {
namespace {

/// A hub is cut into tasks of its own, of the same length.
constexpr std::int64_t kTaskLength = 2048;
constexpr std::int64_t kListLength = kMaxRowBlockEdges + cpu::kMaxLookahead;

/// Rows in the shapes of a job's results.
class SpareRows {
 public:
  SpareRows(std::span<const Output> shapes, std::int64_t count) : shapes_(shapes) {
    for (const Output& shape : shapes) row_bytes_ += bytes_of(shape);
    storage_ = Storage(count, row_bytes_);
  }

  Results operator[](std::int64_t row) const {
    Results results;
    char* next = storage_.data() + row * row_bytes_;
    for (std::size_t i = 0; i < shapes_.size(); next += bytes_of(shapes_[i++])) {
      results.starts[i] = next;
    }
    return results;
  }

 private:
  static std::int64_t bytes_of(const Output& shape) { return shape.batch * shape.row_bytes(); }

  std::span<const Output> shapes_;
  std::int64_t row_bytes_ = 0;
  Storage storage_;
};

Results row_of(const RowJob& job, std::int64_t row) {
  Results results;
  for (std::size_t i = 0; i < job.results.size(); ++i) results.starts[i] = job.results[i].at(row);
  if (!job.results.empty()) results.matrix_rows = job.results[0].rows;
  return results;
}

struct SortedGraph {
  std::span<const std::int64_t> offsets;
  Indices sources;
  Indices ids;
};

/// One thread's pass, and the lists of its current block.
class Walker {
 public:
  Walker(const SortedGraph& graph, const RowJob& job)
      : graph_(graph),
        job_(job),
        limit_(block_edges(job.row_bytes)),
        pass_(job.make_pass()),
        spare_(job.results, 1) {}

  /// Runs the rows in [row, end), none of which is a hub.
  void run_rows(std::int64_t task, std::int64_t row, std::int64_t end) {
    const std::int64_t* offsets = graph_.offsets.data();
    while (row < end) {
      const std::int64_t first = offsets[row];
      std::int64_t count = 0;
      for (; row < end && count < limit_ && offsets[row + 1] - first <= limit_; ++row, ++count) {
        add_run(count, row, row, offsets[row + 1] - offsets[row]);
      }
      if (count > 0) {
        run_block(task, first, count, row_of(job_, 0));
      } else {
        run_pieces(task, row, first, offsets[row + 1], row_of(job_, row));
        ++row;
      }
    }
  }

  /// Leaves in `results` what the edges [begin, end) of one row give.
  void run_pieces(std::int64_t task, std::int64_t row, std::int64_t begin, std::int64_t end,
                  const Results& results) {
    for (std::int64_t first = begin; first < end; first += limit_) {
      const std::int64_t edges = std::min(limit_, end - first);
      add_run(0, row, 0, edges);
      run_block(task, first, 1, first == begin ? results : spare_[0]);
      if (first > begin) pass_->merge({job_.results, results, first - begin, spare_[0], edges});
    }
  }

 private:
  void add_run(std::int64_t run, std::int64_t row, std::int64_t out_row, std::int64_t edges) {
    // Most rows are short, and overshooting spares them a mispredicted loop.
    constexpr std::int64_t kStep = 16;
    std::int64_t done = 0;
    do {
      std::fill_n(&near_[offsets_[run] + done], kStep, row);
    } while ((done += kStep) < edges);
    offsets_[run + 1] = offsets_[run] + edges;
    out_rows_[run] = out_row;
  }

  void run_block(std::int64_t task, std::int64_t first, std::int64_t runs, const Results& results) {
    const std::int64_t edges = offsets_[runs];
    const std::int64_t known = std::min(first + edges + cpu::kMaxLookahead, graph_.sources.size());
    stage_rows(graph_.sources, first, known, far_.data());
    if (job_.needs_ids) stage_rows(graph_.ids, first, known, ids_.data());
    pass_->run({{runs, offsets_.data(), out_rows_.data()},
                edges,
                near_.data(),
                far_.data(),
                ids_.data(),
                first,
                task},
               results);
  }

  const SortedGraph& graph_;
  const RowJob& job_;
  std::int64_t limit_;
  std::unique_ptr<RowPass> pass_;
  SpareRows spare_;
  std::array<std::int64_t, kListLength> offsets_ = {};
  std::array<std::int64_t, kListLength> out_rows_ = {};
  std::array<std::int64_t, kListLength> near_ = {};
  std::array<std::int64_t, kListLength> far_ = {};
  std::array<std::int64_t, kListLength> ids_ = {};
};

struct HubPiece {
  std::int64_t row;
  std::int64_t begin;
  std::int64_t end;
};

void run_hubs(const SortedGraph& graph, const RowJob& job, std::span<const std::int64_t> hubs,
              std::int64_t first_task, Executor& executor) {
  std::vector<HubPiece> pieces;
  std::vector<std::int64_t> first_pieces = {0};
  for (const std::int64_t row : hubs) {
    const std::int64_t end = graph.offsets[row + 1];
    for (std::int64_t begin = graph.offsets[row]; begin < end; begin += kTaskLength) {
      pieces.push_back({row, begin, std::min(begin + kTaskLength, end)});
    }
    first_pieces.push_back(std::ssize(pieces));
  }
  const SpareRows partials(job.results, std::ssize(pieces));
  parallel_for(executor, std::ssize(pieces), 1, [&](std::int64_t begin, std::int64_t end) {
    Walker walker(graph, job);
    for (std::int64_t i = begin; i < end; ++i) {
      const auto [row, first, last] = pieces[i];
      walker.run_pieces(first_task + i, row, first, last,
                        first == graph.offsets[row] ? row_of(job, row) : partials[i]);
    }
  });
  parallel_for(executor, std::ssize(hubs), grain_for(job.row_bytes), [&](auto begin, auto end) {
    const std::unique_ptr<RowPass> pass = job.make_pass();
    for (std::int64_t i = first_pieces[begin]; i < first_pieces[end]; ++i) {
      const auto [row, first, last] = pieces[i];
      const std::int64_t merged = first - graph.offsets[row];
      if (merged > 0)
        pass->merge({job.results, row_of(job, row), merged, partials[i], last - first});
    }
  });
}

}  // namespace

void RowPass::merge(const Merge& parts) {
  for (std::size_t i = 0; i < parts.shapes.size(); ++i) {
    with_float("edgewise", parts.shapes[i].dtype, [&]<typename T>(T) {
      T* totals = parts.results.get<T>(i);
      std::transform(totals, totals + parts.shapes[i].width, parts.more.get<T>(i), totals,
                     std::plus());
    });
  }
}

std::int64_t block_edges(std::int64_t row_bytes) {
  constexpr std::int64_t kBlockBytes = 32 << 10;
  return std::clamp<std::int64_t>(kBlockBytes / (row_bytes + 1) + 1, 32, kMaxRowBlockEdges);
}

std::int64_t count_tasks(const Graph& graph) {
  const std::int64_t most_hub_pieces = 2 * (graph.num_edges() / kTaskLength);
  return ceil_div(graph.num_edges() + graph.num_targets(), kTaskLength) + most_hub_pieces;
}

const std::int64_t* block_positions() {
  static constexpr auto kNumbers = [] {
    std::array<std::int64_t, kListLength> numbers = {};
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }();
  return kNumbers.data();
}

void for_each_row_block(const Graph& graph, const RowJob& job, Executor& executor) {
  const SortedGraph sorted = {graph.offsets(executor), graph.sorted_sources(executor),
                              job.needs_ids ? graph.sorted_edge_ids(executor) : Indices()};
  const RowTasks tasks(sorted.offsets, kTaskLength);
  std::vector<std::int64_t> hubs(tasks.count(), -1);
  parallel_for(executor, tasks.count(), 1, [&](std::int64_t begin, std::int64_t end) {
    Walker walker(sorted, job);
    tasks.for_each(begin, end, [&](std::int64_t task, Range rows) {
      if (tasks.ends_in_hub(rows)) hubs[task] = --rows.end;
      walker.run_rows(task, rows.begin, rows.end);
    });
  });
  std::erase(hubs, -1);
  run_hubs(sorted, job, hubs, tasks.count(), executor);
}

}  // namespace edgewise
