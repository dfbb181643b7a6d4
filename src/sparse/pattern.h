// Reading a caller's pattern safely, and writing a new one row by row.
#pragma once

#include <cstdint>
#include <numeric>
#include <string_view>

#include "edgewise/sparse.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/parallel.h"
#include "sparse/row_span.h"

namespace edgewise {

/// Checks each row and column as it is read.
class PatternReader {
 public:
  PatternReader(std::string_view op, const Pattern& pattern) : op_(op), pattern_(pattern) {
    require(!pattern.offsets.empty() && pattern.num_columns >= 0, op,
            ": a pattern needs at least one offset, and no negative size");
  }

  RowSpan row(std::int64_t number) const {
    if (!is_below(number, pattern_.num_rows())) refuse("row", number, pattern_.num_rows());
    const std::int64_t start = pattern_.offsets[number];
    const std::int64_t end = pattern_.offsets[number + 1];
    if (start < 0 || start > end || end > pattern_.size()) refuse_offsets(start, end);
    return {start, end - start};
  }

  std::int64_t column(std::int64_t position) const {
    const std::int64_t number = pattern_.columns[position];
    if (!is_below(number, pattern_.num_columns)) refuse("column", number, pattern_.num_columns);
    return number;
  }

  /// The first position in a sorted row whose column is `number` or more.
  std::int64_t lower_bound(RowSpan row, std::int64_t number) const {
    return pattern_.columns.visit([&](const auto* columns) {
      return std::lower_bound(columns + row.start, columns + row.end(), number) - columns;
    });
  }

  void prefetch_row(std::int64_t number) const {
    __builtin_prefetch(&pattern_.offsets[0] + number);
  }

 private:
  static bool is_below(std::int64_t value, std::int64_t bound) {
    return static_cast<std::uint64_t>(value) < static_cast<std::uint64_t>(bound);
  }
  [[noreturn]] void refuse(const char* what, std::int64_t number, std::int64_t bound) const;
  [[noreturn]] void refuse_offsets(std::int64_t start, std::int64_t end) const;

  std::string_view op_;
  Pattern pattern_;
};

inline void prefetch_entry(Indices list, std::int64_t position) {
  __builtin_prefetch(static_cast<const char*>(list.data()) + position * (list.is_wide() ? 8 : 4));
}

/// Throws unless the offsets ascend from 0 to the number of entries.
void check_offsets(std::string_view op, const Pattern& pattern, Executor& executor);

/// That, and that every column is in range.
void check_whole(std::string_view op, const Pattern& pattern, Executor& executor);

void check_square(std::string_view op, const Pattern& pattern);

/// Throws unless there is a payload for each entry or for none, and it fits indices of `width`.
void check_payload(std::string_view op, std::optional<Indices> payload, std::int64_t count,
                   IndexWidth width = IndexWidth::narrowest);

/// How many rows of a typical size make one grain, at `cost` steps for each entry.
inline std::int64_t row_grain(const Pattern& pattern, std::int64_t cost = 4) {
  return grain_for(cost * (2 + pattern.size() / std::max<std::int64_t>(1, pattern.num_rows())));
}

/// Calls body.operator()<Index>() with the type of new columns.
template <typename Body>
void with_index_type(bool is_wide, const Body& body) {
  is_wide ? body.template operator()<std::int64_t>() : body.template operator()<std::int32_t>();
}

/// New columns, of a width that is known only at run time.
class ColumnWriter {
 public:
  ColumnWriter(const Result& result, std::int64_t count, bool is_wide)
      : wide_(is_wide ? result.allocate<std::int64_t>(count) : nullptr),
        narrow_(is_wide ? nullptr : result.allocate<std::int32_t>(count)) {}

  void set(std::int64_t position, std::int64_t column) const {
    if (narrow_ != nullptr) {
      narrow_[position] = static_cast<std::int32_t>(column);
    } else {
      wide_[position] = column;
    }
  }

 private:
  std::int64_t* wide_;
  std::int32_t* narrow_;
};

/// Allocates and returns the offsets of rows that have size_of_row(row) entries.
template <typename SizeOfRow>
std::int64_t* count_rows(const Result& result, std::int64_t rows, std::int64_t grain,
                         Executor& executor, const SizeOfRow& size_of_row) {
  std::int64_t* offsets = result.allocate(rows + 1);
  offsets[0] = 0;
  parallel_for(executor, rows, grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) offsets[row + 1] = size_of_row(row);
  });
  std::partial_sum(offsets, offsets + rows + 1, offsets);
  return offsets;
}

}  // namespace edgewise
