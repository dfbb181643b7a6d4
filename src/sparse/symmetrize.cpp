// Both directions of every entry are listed, each with what it carries, and sorted once. The sort
// is stable, so the order of that list decides the order within a run.
#include <algorithm>
#include <numeric>
#include <vector>

#include "graph/index_array.h"
#include "graph/index_scan.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

template <typename Index>
void copy_twice(Indices from, Index* first, Index* second) {
  from.visit([&](const auto* values) {
    std::transform(values, values + from.size(), first,
                   [](auto value) { return static_cast<Index>(value); });
  });
  std::copy_n(first, from.size(), second);
}

}  // namespace

void symmetrize(const Entries& entries, Mirroring mirroring, std::span<const bool> mask,
                std::optional<Indices> payload, const NewPattern& out, const Result& moved,
                const Result& runs, Executor& executor) {
  constexpr std::string_view kOp = "symmetrize";
  const std::int64_t count = entries.rows.size();
  require(entries.columns.size() == count, kOp, ": there are ", count, " rows, but ",
          entries.columns.size(), " columns");
  require(mask.empty() || std::ssize(mask) == count, kOp, ": the mask has ", mask.size(),
          " entries, but the matrix has ", count);
  require(entries.num_rows >= 0 && entries.num_columns >= 0, kOp, ": a size is negative");
  check_payload(kOp, payload, count);
  check_bounds(kOp, "the row index", entries.rows, entries.num_rows, executor);
  check_bounds(kOp, "the column index", entries.columns, entries.num_columns, executor);

  const bool is_graph = mirroring == Mirroring::graph;
  const bool takes_all = mask.empty() && !is_graph;
  const auto for_each_taken = [&](std::int64_t block, const auto& body) {
    const auto [begin, end] = nth_piece(block, kGrain, count);
    for (std::int64_t i = begin; i < end; ++i) {
      if ((mask.empty() || mask[i]) && (!is_graph || entries.rows[i] != entries.columns[i]))
        body(i);
    }
  };
  const std::int64_t blocks = ceil_div(count, kGrain);
  std::vector<std::int64_t> taken_before;
  count_rows(taken_before, blocks, 1, executor, [&](std::int64_t block) {
    if (takes_all) return nth_piece(block, kGrain, count).size();
    std::int64_t found = 0;
    for_each_taken(block, [&](std::int64_t) { ++found; });
    return found;
  });

  const std::int64_t taken = taken_before.back();
  const std::int64_t size = std::max(entries.num_rows, entries.num_columns);
  const bool is_wide = needs_wide_index(std::max({size, count, 2 * taken}));
  with_index_type(is_wide, [&]<typename Index>() {
    const Buffer<Index> rows(2 * taken);
    const Buffer<Index> columns(2 * taken);
    const Buffer<Index> carried(2 * taken);
    const std::int64_t step = is_graph ? 2 : 1;
    const std::int64_t to_image = is_graph ? 1 : taken;
    parallel_each(executor, blocks, [&](std::int64_t block) {
      std::int64_t place = taken_before[block] * step;
      if (takes_all) {
        const std::int64_t end = taken_before[block + 1];
        copy_twice(entries.rows.slice(place, end), &rows[place], &columns[place + taken]);
        copy_twice(entries.columns.slice(place, end), &columns[place], &rows[place + taken]);
        if (payload) {
          copy_twice(payload->slice(place, end), &carried[place], &carried[place + taken]);
        } else {
          std::iota(&carried[place], carried.data() + end, static_cast<Index>(place));
          std::copy(&carried[place], carried.data() + end, &carried[place + taken]);
        }
        return;
      }
      for_each_taken(block, [&](std::int64_t i) {
        rows[place] = columns[place + to_image] = static_cast<Index>(entries.rows[i]);
        columns[place] = rows[place + to_image] = static_cast<Index>(entries.columns[i]);
        carried[place] = carried[place + to_image] =
            static_cast<Index>(payload ? (*payload)[i] : i);
        place += step;
      });
    });
    sort_entries({{rows.data(), 2 * taken}, {columns.data(), 2 * taken}, size, size},
                 Indices(carried.data(), 2 * taken),
                 is_wide ? IndexWidth::wide : IndexWidth::narrowest, out, moved, &runs, executor);
  });
}

}  // namespace edgewise
