// Finding the entries of a dense matrix, and confirming those that were found before.
#include <array>
#include <atomic>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "edgewise/nonzeros.h"
#include "kernels/cpu/build.h"
#include "ops/checks.h"
#include "runtime/parallel.h"
#include "runtime/random.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

constexpr std::int64_t kProbes = 32;
constexpr std::int64_t kProbeElements = 16;
constexpr std::int64_t kScannedInTask = 32 * cpu::kRunElements;

template <typename T>
struct Found {
  std::vector<std::int32_t> columns;
  std::vector<T> values;
};

/// Writes the number of entries in each of the rows.
template <typename T>
void scan_rows(const Input& x, Range rows, std::int64_t* counts, Found<T>& found) {
  const auto list_nonzeros = cpu::active_build().element_kernels(x.dtype).list_nonzeros;
  std::array<std::uint16_t, cpu::kRunElements> places;  // NOLINT(*-member-init)
  const T* elements = static_cast<const T*>(x.data);
  const std::int64_t width = x.width;
  const std::int64_t end = rows.end * width;
  std::int64_t row = rows.begin;
  std::int64_t in_row = 0;
  std::int64_t row_start = row * x.width;
  found.columns.reserve(rows.size() * x.width / kZeroRatio / 2);
  found.values.reserve(found.columns.capacity());
  for (std::int64_t first = row_start; first < end; first += cpu::kRunElements) {
    const auto length = static_cast<int>(std::min(cpu::kRunElements, end - first));
    const int count = list_nonzeros(elements + first, length, places.data());
    const std::size_t before = found.columns.size();
    found.columns.resize(before + count);
    found.values.resize(before + count);
    std::int32_t* columns = found.columns.data() + before;
    T* values = found.values.data() + before;
    for (int i = 0; i < count; ++i) {
      const std::int64_t place = first + places[i];
      for (; place - row_start >= width; row_start += width)
        counts[row++] = std::exchange(in_row, 0);
      ++in_row;
      columns[i] = static_cast<std::int32_t>(place - row_start);
      values[i] = elements[place];
    }
  }
  counts[row] = in_row;
}

template <typename T>
bool find_entries(const Input& x, const NewPattern& out, const Result& values, Executor& executor) {
  const std::int64_t task_rows = ceil_div(kScannedInTask, x.width);
  const std::int64_t most = x.size() / kZeroRatio;
  std::vector<Found<T>> found(ceil_div(x.rows, task_rows));
  std::vector<std::int64_t> counts(x.rows);
  std::atomic<std::int64_t> total = 0;
  parallel_each(executor, std::ssize(found), [&](std::int64_t task) {
    if (total > most) return;
    scan_rows(x, nth_piece(task, task_rows, x.rows), counts.data(), found[task]);
    total += std::ssize(found[task].columns);
  });
  if (total > most) return false;

  std::int64_t* offsets = out.offsets.allocate(x.rows + 1);
  offsets[0] = 0;
  std::partial_sum(counts.begin(), counts.end(), offsets + 1);
  auto* all_columns = out.columns.allocate<std::int32_t>(total);
  T* all_values = values.allocate<T>(total);
  const std::int64_t grain = grain_for_rows(std::ssize(found), total, 1);
  parallel_each(executor, std::ssize(found), grain, [&](std::int64_t task) {
    std::ranges::copy(found[task].columns, all_columns + offsets[task * task_rows]);
    std::ranges::copy(found[task].values, all_values + offsets[task * task_rows]);
  });
  return true;
}

/// The entries are distinct and not 0. So if x has as many, and has these, it has no others.
template <typename T, typename Column>
bool rows_agree(const Input& x, Range rows, const std::int64_t* offsets, const Column* columns,
                const T* values) {
  const auto count_nonzeros = cpu::active_build().element_kernels(x.dtype).count_nonzeros;
  bool agree = count_nonzeros(x.at(rows.begin), rows.size() * x.width) ==
               offsets[rows.end] - offsets[rows.begin];
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    const T* elements = static_cast<const T*>(x.at(row));
    for (std::int64_t entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
      agree &= elements[columns[entry]] == values[entry];  // A NaN is merely found again.
    }
  }
  return agree;
}

void check_matrix_of_floats(std::string_view op, const Input& x) {
  check_array(op, "x", x, {x.dtype, x.rows, x.width});
  require(x.width > 0 && x.width <= std::numeric_limits<std::int32_t>::max(), op, ": x has ",
          x.width, " columns, but it must have from 1 to 2^31 - 1");
}

}  // namespace

bool has_nonzeros(Input x, const SparseMatrix& found, Executor& executor) {
  constexpr std::string_view kName = "has_nonzeros";
  const Pattern& pattern = found.pattern;
  const Input values = found.values.value_or(Input());
  check_matrix_of_floats(kName, x);
  check_whole(kName, pattern, executor);
  check_array(kName, "values", values, {x.dtype, pattern.size(), 1});
  if (pattern.num_rows() != x.rows || pattern.num_columns != x.width) return false;
  // Few enough to be in the first cache still, when their entries are compared.
  const std::int64_t part_rows = ceil_div(cpu::kRunElements, x.width);
  std::atomic<bool> agree = true;
  with_float(kName, x.dtype, [&]<typename T>(T) {
    pattern.columns.visit([&](const auto* columns) {
      const std::int64_t grain = grain_for(part_rows * x.width / 4);
      parallel_each(executor, ceil_div(x.rows, part_rows), grain, [&](std::int64_t part) {
        if (agree && !rows_agree(x, nth_piece(part, part_rows, x.rows), pattern.offsets.data(),
                                 columns, static_cast<const T*>(values.data))) {
          agree = false;
        }
      });
    });
  });
  return agree;
}

bool looks_mostly_zero(Input x) {
  if (x.dtype == DType::int64 || x.size() < kProbes * kProbeElements) return false;
  const auto list_nonzeros = cpu::active_build().element_kernels(x.dtype).list_nonzeros;
  std::array<std::uint16_t, kProbeElements> places = {};
  RandomStream random(0, 0);  // An even stride could see the same columns in every row.
  // Twice the true limit, since a matrix that is missed costs more than a scan that gives up.
  std::int64_t allowed = 2 * kProbes * kProbeElements / kZeroRatio;
  for (std::int64_t probe = 0; probe < kProbes && allowed >= 0; ++probe) {
    const std::int64_t first = random.below(x.size() / kProbeElements) * kProbeElements;
    allowed -= list_nonzeros(x.at(0, first), kProbeElements, places.data());
  }
  return allowed >= 0;
}

bool find_nonzeros(Input x, const NewPattern& out, const Result& values, Executor& executor) {
  check_matrix_of_floats("find_nonzeros", x);
  bool is_mostly_zero = false;
  with_float("find_nonzeros", x.dtype,
             [&]<typename T>(T) { is_mostly_zero = find_entries<T>(x, out, values, executor); });
  return is_mostly_zero;
}

}  // namespace edgewise
