// Rows and edges are laid along one line, as in merge-based SpMV, and cut into tasks of equal
// length, so that neither hubs nor empty rows unbalance the threads. A task has the rows that start
// in it. The cuts depend on the offsets alone, and never on the thread count.
#pragma once

#include <span>

#include "runtime/parallel.h"

namespace edgewise {

class RowTasks {
 public:
  RowTasks(std::span<const std::int64_t> offsets, std::int64_t length)
      : offsets_(offsets.data()),
        rows_(std::ssize(offsets) - 1),
        length_(length),
        count_(ceil_div(position_of(rows_), length)) {}

  std::int64_t count() const { return count_; }
  std::int64_t position_of(std::int64_t row) const { return offsets_[row] - offsets_[0] + row; }

  /// A hub has more edges than a task has steps, so only a task's last row can be one.
  bool ends_in_hub(Range rows) const {
    return rows.size() > 0 && offsets_[rows.end] - offsets_[rows.end - 1] > length_;
  }

  /// Calls body(task, its rows) for each task in [begin, end). They start over at each multiple of
  /// `count`, for the next matrix of a batch.
  template <typename Body>
  void for_each(std::int64_t begin, std::int64_t end, const Body& body) const {
    Range rows = {0, first_row_from(begin % count_ * length_, 0, rows_)};
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t step = task % count_;
      const std::int64_t row = step == 0 ? 0 : rows.end;
      rows = {row, first_row_from((step + 1) * length_, row, std::min(rows_, row + length_))};
      body(task, rows);
    }
  }

 private:
  /// The first row in [low, high) that starts at `position` or later, or else `high`.
  std::int64_t first_row_from(std::int64_t position, std::int64_t low, std::int64_t high) const {
    for (std::int64_t count = high - low; count > 0; count /= 2) {
      const std::int64_t middle = low + count / 2;
      low = position_of(middle) < position ? low + (count + 1) / 2 : low;
    }
    return low;
  }

  const std::int64_t* offsets_;
  std::int64_t rows_;
  std::int64_t length_;
  std::int64_t count_;
};

}  // namespace edgewise
