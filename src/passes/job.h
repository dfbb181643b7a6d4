// What the threads of one pass share. The edges, sorted by target if there is a graph, are cut into
// *tasks* of equal length. Tasks run in *waves*, and each has a *slot* for what it cannot write in
// place: its part of a group that an earlier task began, and its rows for scattered gradients.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/cpu/build.h"
#include "passes/schedule.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise::passes {

/// The most elements that a kernel reads past a row.
constexpr std::int64_t kOverrun = 16;

template <typename T>
const cpu::PassKernels<T>& pass_kernels() {
  if constexpr (std::is_same_v<T, float>) {
    return cpu::active_build().pass_kernels().float32;
  } else {
    return cpu::active_build().pass_kernels().float64;
  }
}

/// A table's rows. The last few are copies, so that every row may be read past its end.
template <typename T>
class PaddedRows {
 public:
  PaddedRows() = default;
  explicit PaddedRows(const Table& table)
      : data_(static_cast<const T*>(table.values.data)), stride_(table.stride) {
    const std::int64_t rows = table.values.rows;
    in_place_ = std::max<std::int64_t>(0, rows - ceil_div(kOverrun, stride_));
    const std::int64_t copied = (rows - 1 - in_place_) * stride_ + table.values.width;
    last_.resize(copied + kOverrun);
    if (data_) std::copy_n(data_ + in_place_ * stride_, copied, last_.data());
  }

  const T* operator[](std::int64_t row) const {
    return row < in_place_ ? data_ + row * stride_ : last_.data() + (row - in_place_) * stride_;
  }

 private:
  const T* data_ = nullptr;
  std::int64_t stride_ = 0;
  std::int64_t in_place_ = 0;
  AlignedVector<T> last_;
};

/// What an instruction needs made ready.
template <typename T>
struct Prepared {
  PaddedRows<T> rows;                 // of a read
  Buffer<T> panels;                   // a product's matrix
  std::vector<const T*> matrix_rows;  // of picks; empty unless all are finite
  std::int64_t place = 0;             // of an output, in a slot
  /// A matrix with short rows has its gradient summed transposed, here.
  Buffer<T> flipped;
};

/// The edges at the start of a task that continue a group.
struct Continued {
  std::int64_t group;
  std::int64_t before;  // its edges in earlier tasks; 0 if the task begins a group
  std::int64_t edges;
};

template <typename T>
struct Job {
  const Pass& pass;
  const Schedule& schedule;
  const cpu::PassKernels<T>& kernels = pass_kernels<T>();
  std::vector<Prepared<T>> prepared = {};  // for each instruction
  // With a graph.
  std::span<const std::int64_t> offsets = {};
  Indices sources = {};
  Indices edge_ids = {};  // empty if the edges came sorted

  std::int64_t wave_tasks = 0;
  std::int64_t slot_size = 0;
  Buffer<T> slots = {};
  /// For each scatter, the row that each edge of the wave goes to.
  std::vector<Buffer<std::int64_t>> scattered_to = {};

  Range edges_of(std::int64_t task) const {
    return nth_piece(task, schedule.task_edges, pass.num_edges);
  }

  T* slot(std::int64_t task, int instruction) const {
    return slots.data() + task % wave_tasks * slot_size + prepared[instruction].place;
  }

  T* out(int instruction) const {
    T* const flipped = prepared[instruction].flipped.data();
    return flipped ? flipped : static_cast<T*>(schedule.program[instruction].out.data);
  }

  Continued continued(std::int64_t task, int index) const {
    const Range edges = edges_of(task);
    if (index == kFirstRow) return {0, edges.begin, edges.size()};
    const auto next = std::upper_bound(offsets.begin(), offsets.end(), edges.begin);
    return {next - offsets.begin() - 1, edges.begin - next[-1],
            std::min(*next, edges.end) - edges.begin};
  }
};

}  // namespace edgewise::passes
