// Sorted input is reduced where it lies. Unsorted input is pushed, if its rows are narrow, or else
// pulled through a sorted list of its rows.
#include "edgewise/reduce.h"
#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "ops/checks.h"
#include "ops/flatten_index.h"
#include "ops/push_scatter.h"
#include "ops/row_reduction.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

void check_arguments(std::string_view op, const Input& src, Reduce reduce, const Output& out,
                     std::int64_t groups, const ReduceOptions& options) {
  check_array(op, "src", src, like(src, src.rows));
  check_array(op, "out", out, like(src, groups));
  require(!options.arg || reduce == Reduce::min || reduce == Reduce::max, op,
          ": only min and max have an arg");
}

void pull(const Input& src, const Grouping& grouping, Reduce reduce, const Output& out,
          std::int64_t* arg, Executor& executor) {
  const Indices rows = grouping.items.view();
  reduce_rows({.offsets = grouping.offset_span(),
               .reduce = reduce,
               .out = out,
               .winners = {arg, rows, src.rows}},
              RowMessages(src, rows), executor);
}

}  // namespace

void scatter(Input src, Indices index, Reduce reduce, Output out, const ReduceOptions& options,
             Executor& executor) {
  check_arguments("scatter", src, reduce, out, out.rows, options);
  require(index.size() == src.rows, "scatter: index has ", index.size(), " entries, but src has ",
          src.rows, " rows");
  if (out.size() == 0) {
    check_bounds("scatter", "index", index, out.rows, executor);
    return;
  }
  const bool pushes = options.strategy == ScatterStrategy::automatic
                          ? push_pays(src, out.rows) && !is_ascending(index, executor)
                          : options.strategy == ScatterStrategy::push;
  if (pushes && !options.arg && try_push_scatter(src, index, reduce, out, executor)) return;
  pull(src, group_by_key("scatter", index, out.rows, std::nullopt, executor), reduce, out,
       options.arg, executor);
}

void segment(Input src, Indices ptr, Reduce reduce, Output out, const ReduceOptions& options,
             Executor& executor) {
  check_ptr("segment", ptr, src.rows, executor);
  check_arguments("segment", src, reduce, out, ptr.size() - 1, options);
  pull(src, group_by_ptr(ptr), reduce, out, options.arg, executor);
}

void flatten_index(Indices index, std::int64_t columns, std::int64_t size, std::int64_t* out,
                   Executor& executor) {
  check_bounds("scatter", "index", index, size, executor);
  if (index.size() == 0) return;
  require(columns > 0 && index.size() % columns == 0, "flatten_index: ", columns,
          " columns do not divide ", index.size(), " entries");
  require_memory("scatter", static_cast<double>(size) * static_cast<double>(columns));
  index.visit([&](const auto* values) {
    parallel_each(executor, index.size() / columns, grain_for(columns), [=](std::int64_t row) {
      for (std::int64_t column = 0; column < columns; ++column) {
        out[row * columns + column] = values[row * columns + column] * columns + column;
      }
    });
  });
}

}  // namespace edgewise
