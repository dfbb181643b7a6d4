#include "sparse/pattern.h"

#include <atomic>

#include "graph/grouping.h"
#include "graph/index_scan.h"

namespace edgewise {

void PatternReader::refuse(const char* what, std::int64_t number, std::int64_t bound) const {
  throw std::out_of_range(
      message(op_, ": a ", what, " index is ", number, ", but it must lie in [0, ", bound, ")"));
}

void PatternReader::refuse_offsets(std::int64_t start, std::int64_t end) const {
  throw std::invalid_argument(message(op_, ": a row runs from ", start, " to ", end,
                                      ", but there are ", pattern_.size(), " entries"));
}

void check_offsets(std::string_view op, const Pattern& pattern, Executor& executor) {
  require(!pattern.offsets.empty() && pattern.offsets.front() == 0 &&
              pattern.offsets.back() == pattern.size(),
          op, ": ptr must run from 0 to the number of entries, which is ", pattern.size());
  require(pattern.num_columns >= 0, op, ": the number of columns is ", pattern.num_columns);
  check_ptr(op, pattern.offsets, pattern.size(), executor);
}

void check_whole(std::string_view op, const Pattern& pattern, Executor& executor) {
  check_offsets(op, pattern, executor);
  check_bounds(op, "columns", pattern.columns, pattern.num_columns, executor);
}

void check_square(std::string_view op, const Pattern& pattern) {
  require(pattern.num_rows() == pattern.num_columns, op, ": the graph has ", pattern.num_rows(),
          " and ", pattern.num_columns, " nodes on its two sides, but they must be the same");
}

void check_payload(std::string_view op, std::optional<Indices> payload, std::int64_t count,
                   IndexWidth width) {
  require(
      !payload || (payload->size() == count && (!payload->is_wide() || width == IndexWidth::wide)),
      op, ": the payload must have 32 bits for each of ", count, " entries");
}

bool check_pattern(const Pattern& pattern, bool strictly, Executor& executor) {
  check_whole("sparse", pattern, executor);
  std::atomic<bool> is_sorted = true;
  const std::int64_t* offsets = pattern.offsets.data();
  pattern.columns.visit([&]<typename Index>(const Index* columns) {
    const auto falls = [=, least = Index{strictly}](std::int64_t i) {
      return columns[i] - columns[i - 1] < least;
    };
    // Counting every fall and excusing those between rows needs no branch for each row.
    parallel_for(executor, pattern.num_rows(), row_grain(pattern, 1), [&](auto begin, auto end) {
      std::int64_t count = 0;
      for (std::int64_t i = offsets[begin] + 1; i < offsets[end]; ++i) count += falls(i);
      for (std::int64_t row = begin + 1; row < end; ++row) {
        const std::int64_t start = offsets[row];
        if (start > offsets[begin] && start < offsets[row + 1]) count -= falls(start);
      }
      if (count > 0) is_sorted = false;
    });
  });
  return is_sorted;
}

void expand_pattern(const Pattern& pattern, std::int64_t* rows, std::int64_t* columns,
                    Executor& executor) {
  check_offsets("sparse", pattern, executor);
  parallel_for(executor, pattern.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    if (rows != nullptr) expand_offsets(pattern.offsets, begin, end, rows + begin);
    if (columns == nullptr) return;
    pattern.columns.visit(
        [&](const auto* from) { std::copy(from + begin, from + end, columns + begin); });
  });
}

}  // namespace edgewise
