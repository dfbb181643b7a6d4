// Gradients are pushed into their rows in the order of the list, which reads them as a stream and
// needs no sort. Each thread owns a part of the output, and picks out the entries that fall there.
// So every sum has the order of the list, however the parts are cut.
#include "edgewise/indexing.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <vector>

#include "edgewise/reduce.h"
#include "graph/index_scan.h"
#include "kernels/cpu/build.h"
#include "kernels/cpu/kernels.h"
#include "ops/checks.h"
#include "ops/copy_rows.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::int64_t kListedAtOnce = 512;

bool all_lie_below(Indices index, std::int64_t bound, Executor& executor) {
  std::atomic<std::uint64_t> outside = 0;
  index.visit([&](const auto* values) {
    parallel_for(executor, index.size(), 4 * kGrain, [&](std::int64_t begin, std::int64_t end) {
      std::uint64_t bits = 0;
      for (std::int64_t i = begin; i < end; ++i) bits |= outside_bit(values[i], bound);
      outside |= bits;
    });
  });
  return !has_sign_bit(outside);
}

/// A checked list of row numbers.
class RowNumbers {
 public:
  RowNumbers(std::string_view op, Indices index, std::int64_t rows, Executor& executor)
      : index_(index), rows_(rows), counts_from_end_(!all_lie_below(index, rows, executor)) {
    if (!counts_from_end_) return;
    const IndexRange range = find_range(index, executor);
    const std::int64_t worst = range.min < -rows ? range.min : range.max;
    if (worst < -rows || worst >= rows) {
      throw std::out_of_range(message(op, ": there is no row ", worst, " among ", rows));
    }
  }

  std::int64_t size() const { return index_.size(); }
  bool counts_from_end() const { return counts_from_end_; }
  std::int64_t operator[](std::int64_t i) const { return from_start(index_[i]); }

  /// The entries of `part`, counted from the start. They may be written to `scratch`.
  const std::int64_t* read(Range part, std::array<std::int64_t, kListedAtOnce>& scratch) const {
    if (index_.is_wide() && !counts_from_end()) {
      return static_cast<const std::int64_t*>(index_.data()) + part.begin;
    }
    index_.visit([&](const auto* values) {
      std::transform(values + part.begin, values + part.end, scratch.begin(),
                     [this](std::int64_t row) { return from_start(row); });
    });
    return scratch.data();
  }

 private:
  std::int64_t from_start(std::int64_t row) const { return row < 0 ? row + rows_ : row; }

  Indices index_;
  std::int64_t rows_;
  bool counts_from_end_;
};

template <typename Body>
void for_each_listed_part(std::int64_t begin, std::int64_t end, const Body& body) {
  for (; begin < end; begin += kListedAtOnce)
    body(Range{begin, std::min(end, begin + kListedAtOnce)});
}

/// Entry i adds factors[i] * x[origins[i]] to row destinations[i]. Without origins, it adds x[i].
struct Pushes {
  const RowNumbers& destinations;
  const RowNumbers* origins;
  const void* factors;  // null for ones
  const void* x;
  std::int64_t stride;
};

void push_into_part(const Pushes& pushes, Range rows, Range columns, const Output& out) {
  std::array<std::int64_t, kListedAtOnce> destination_scratch;
  std::array<std::int64_t, kListedAtOnce> origin_scratch;
  std::array<cpu::RowUpdate, kListedAtOnce> updates;
  const auto update_rows = cpu::active_build().update_rows;
  with_float("add_rows", out.dtype, [&]<typename T>(T) {
    const T* factors = static_cast<const T*>(pushes.factors);
    for_each_listed_part(0, pushes.destinations.size(), [&](Range part) {
      const std::int64_t* to = pushes.destinations.read(part, destination_scratch);
      const std::int64_t* from =
          pushes.origins ? pushes.origins->read(part, origin_scratch) : nullptr;
      std::int64_t count = 0;
      for (std::int64_t i = 0; i < part.size(); ++i) {
        updates[count] = {to[i] * out.width, (from ? from[i] : part.begin + i) * pushes.stride,
                          factors ? factors[part.begin + i] : T{1}};
        count += static_cast<std::uint64_t>(to[i] - rows.begin) <
                 static_cast<std::uint64_t>(rows.size());
      }
      update_rows({updates.data(), count, columns.size(), out.dtype,
                   static_cast<const T*>(pushes.x) + columns.begin, out.at(0, columns.begin)});
    });
  });
}

/// The bounds of `parts` runs of rows, which get about as many entries each.
std::vector<std::int64_t> even_bounds(const RowNumbers& list, std::int64_t parts,
                                      std::int64_t rows) {
  constexpr std::int64_t kSamplesInPart = 64;
  std::vector<std::int64_t> sample(parts > 1 ? parts * kSamplesInPart : 0);
  for (std::int64_t i = 0; i < std::ssize(sample); ++i) {
    sample[i] = list[nth_share(i, std::ssize(sample), list.size()).begin];
  }
  std::ranges::sort(sample);
  std::vector<std::int64_t> bounds = {0};
  for (std::int64_t part = 1; part < parts; ++part) bounds.push_back(sample[part * kSamplesInPart]);
  bounds.push_back(rows);
  return bounds;
}

void push_listed(const Pushes& pushes, const Output& out, Executor& executor) {
  constexpr std::int64_t kLeastPanelBytes = 8 * kCacheLine;
  const std::int64_t entries = pushes.destinations.size();
  if (entries == 0 || out.size() == 0) return;
  // Every part reads the whole list, which bounds how many parts short rows can repay.
  const std::int64_t repaid = std::min(entries * out.width / (4 * kGrain), out.row_bytes() / 16);
  const std::int64_t parts = std::clamp<std::int64_t>(repaid, 1, executor.concurrency());
  const std::int64_t panels =
      std::clamp<std::int64_t>(out.row_bytes() / kLeastPanelBytes, 1, parts);
  const std::int64_t runs = parts / panels;
  const std::vector<std::int64_t> bounds = even_bounds(pushes.destinations, runs, out.rows);
  const std::int64_t line = kCacheLine / size_of(out.dtype);
  parallel_each(executor, runs * panels, [&](std::int64_t part) {
    const Range lines = nth_share(part % panels, panels, ceil_div(out.width, line));
    push_into_part(pushes, {bounds[part / panels], bounds[part / panels + 1]},
                   {lines.begin * line, std::min(out.width, lines.end * line)}, out);
  });
}

void clear_rows(const Output& out, Executor& executor) {
  parallel_for(executor, out.size(), 8 * kGrain, [&](std::int64_t begin, std::int64_t end) {
    if (begin < end) std::memset(out.at(0, begin), 0, (end - begin) * size_of(out.dtype));
  });
}

/// `scatter` has kernels of its own for short rows, and writes a large output only once.
bool scatter_is_faster(const Input& rows, const Output& out) {
  if (out.row_bytes() <= kCacheLine) return rows.rows >= out.rows;
  return out.rows * out.row_bytes() > last_level_cache_bytes() / 2;
}

void check_pairs(std::string_view op, const Input& z, Indices sources, Indices targets) {
  check_full_precision(op, z.dtype);
  check_array(op, "z", z, {z.dtype, z.rows, z.width});
  require(sources.size() == targets.size(), op, ": there are ", sources.size(), " sources, but ",
          targets.size(), " targets");
}

}  // namespace

void take_rows(const RowBytes& source, Indices index, void* out, Executor& executor) {
  const RowNumbers list("take_rows", index, source.rows, executor);
  if (source.length == 0) return;
  parallel_for(executor, list.size(), grain_for(2 + source.length / 8), [&](auto begin, auto end) {
    std::array<std::int64_t, kListedAtOnce> scratch;
    for_each_listed_part(begin, end, [&](Range part) {
      const auto row_at = [first = static_cast<const char*>(source.data), stride = source.stride,
                           rows = list.read(part, scratch)](std::int64_t i) {
        return first + rows[i] * stride;
      };
      char* to = static_cast<char*>(out) + part.begin * source.length;
      if (source.length == 1) {
        for (std::int64_t i = 0; i < part.size(); ++i) to[i] = *row_at(i);
      } else {
        copy_rows(part.size(), source.length, row_at, to, source.length);
      }
    });
  });
}

void add_rows(Input rows, std::int64_t stride, Indices index, Output out, Executor& executor) {
  check_full_precision("add_rows", rows.dtype);
  check_array("add_rows", "rows", rows, {rows.dtype, index.size(), rows.width});
  check_array("add_rows", "out", out, like(rows, out.rows));
  const RowNumbers list("add_rows", index, out.rows, executor);
  if (stride == rows.width && !list.counts_from_end() && scatter_is_faster(rows, out)) {
    scatter(rows, index, Reduce::sum, out, {}, executor);
    return;
  }
  clear_rows(out, executor);
  push_listed({list, nullptr, nullptr, rows.data, stride}, out, executor);
}

void inner_products(Input z, Indices sources, Indices targets, Output out, Executor& executor) {
  constexpr std::string_view kOp = "inner_products";
  check_pairs(kOp, z, sources, targets);
  check_array(kOp, "out", out, {z.dtype, sources.size(), 1});
  const RowNumbers left(kOp, sources, z.rows, executor);
  const RowNumbers right(kOp, targets, z.rows, executor);
  if (z.width == 0) {
    clear_rows(out, executor);
    return;
  }
  const auto dot = cpu::kernels_for(z.dtype).dot;
  // Whole parts, so that no result depends on where a thread's share ends.
  parallel_each(executor, ceil_div(out.rows, kListedAtOnce),
                grain_for(kListedAtOnce * (4 + z.width / 2)), [&](std::int64_t number) {
                  std::array<std::int64_t, kListedAtOnce> left_scratch;
                  std::array<std::int64_t, kListedAtOnce> right_scratch;
                  const Range part = nth_piece(number, kListedAtOnce, out.rows);
                  // The kernel prefetches its first operand, and edges often ascend by source.
                  dot({part.size(), right.read(part, right_scratch), left.read(part, left_scratch),
                       z.data, z.data, z.width, z.width, out.at(part.begin), 1});
                });
}

void inner_products_backward(Input grad, Input z, Indices sources, Indices targets, Output grad_z,
                             Executor& executor) {
  constexpr std::string_view kOp = "inner_products_backward";
  check_pairs(kOp, z, sources, targets);
  check_array(kOp, "grad", grad, {z.dtype, sources.size(), 1});
  check_array(kOp, "grad_z", grad_z, like(z, z.rows));
  const RowNumbers left(kOp, sources, z.rows, executor);
  const RowNumbers right(kOp, targets, z.rows, executor);
  clear_rows(grad_z, executor);
  push_listed({left, &right, grad.data, z.data, z.width}, grad_z, executor);
  push_listed({right, &left, grad.data, z.data, z.width}, grad_z, executor);
}

}  // namespace edgewise
