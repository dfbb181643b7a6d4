// Each pair of rows is merged twice: once to count what they share, and once to write it.
#include <vector>

#include "sparse/pattern.h"

namespace edgewise {
namespace {

/// Calls body(position in a, position in b) for each column that the row has in both.
template <typename Body>
void for_each_shared(const Pattern& a, const Pattern& b, std::int64_t row, const Body& body) {
  std::int64_t in_a = a.offsets[row];
  std::int64_t in_b = b.offsets[row];
  while (in_a < a.offsets[row + 1] && in_b < b.offsets[row + 1]) {
    const std::int64_t of_a = a.columns[in_a];
    const std::int64_t of_b = b.columns[in_b];
    if (of_a == of_b) body(in_a, in_b);
    in_a += of_a <= of_b ? 1 : 0;
    in_b += of_b <= of_a ? 1 : 0;
  }
}

}  // namespace

void intersect(const Pattern& a, const Pattern& b, const Result& a_positions,
               const Result& b_positions, Executor& executor) {
  require(check_pattern(a, true, executor) && check_pattern(b, true, executor),
          "intersect: the columns of each row must ascend, and not repeat");
  const std::int64_t rows = std::min(a.num_rows(), b.num_rows());
  const std::int64_t grain = std::min(row_grain(a), row_grain(b));
  std::vector<std::int64_t> offsets;
  count_rows(offsets, rows, grain, executor, [&](std::int64_t row) {
    std::int64_t count = 0;
    for_each_shared(a, b, row, [&](std::int64_t, std::int64_t) { ++count; });
    return count;
  });
  std::int64_t* of_a = a_positions.allocate(offsets.back());
  std::int64_t* of_b = b_positions.allocate(offsets.back());
  parallel_for(executor, rows, grain, [&](std::int64_t begin, std::int64_t end) {
    std::int64_t place = offsets[begin];
    for (std::int64_t row = begin; row < end; ++row) {
      if (offsets[row] == offsets[row + 1]) continue;
      for_each_shared(a, b, row, [&](std::int64_t in_a, std::int64_t in_b) {
        of_a[place] = in_a;
        of_b[place++] = in_b;
      });
    }
  });
}

}  // namespace edgewise
