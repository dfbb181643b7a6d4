// Each source row is read once per edge, so what matters is where it is read from. For features
// that outgrow the last-level cache there are two remedies. If the graph has communities, its rows
// are visited community by community. If not, and rows are reused enough, the features are copied
// out in panels of columns that fit the cache, and the graph is walked once per panel.
#include "edgewise/spmm.h"

#include <algorithm>
#include <cstring>

#include "ops/checks.h"
#include "ops/edge_weights.h"
#include "ops/row_reduction.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

bool fits_cache(const Input& x) { return x.rows * x.row_bytes() <= last_level_cache_bytes() / 2; }

RowOrder choose_order(const Graph& graph, const Input& x, bool has_weight, Executor& executor) {
  constexpr std::int64_t kShortRow = 20;
  if (x.row_bytes() > kCacheLine) return fits_cache(x) ? RowOrder::by_id : RowOrder::by_community;
  // Weights that came sorted are read where they lie, which saves more than a new order would.
  if (has_weight && graph.sorted_edge_ids(executor).size() == 0) return RowOrder::by_id;
  const bool is_near = x.rows * x.row_bytes() <= last_level_cache_bytes() / 4;
  const bool ends_dominate = x.row_bytes() <= kCacheLine / 2 ||
                             (is_near && graph.num_edges() < kShortRow * graph.num_targets());
  return ends_dominate ? RowOrder::by_degree : RowOrder::by_id;
}

/// How much of each row stays in the cache. Two lines halve the walks, and more gain nothing.
std::int64_t cached_panel_bytes(const Input& x) {
  const std::int64_t lines = last_level_cache_bytes() / 2 / (x.rows * kCacheLine);
  return std::min<std::int64_t>(lines, 2) * kCacheLine;
}

/// Measured: the copy pays once the features fill the cache, if each row is read about 12 times.
/// Copying smaller ones, only to align their rows, took up to twice as long on two threads.
bool panels_pay(const Walk& walk, const Input& x) {
  const std::int64_t cache = last_level_cache_bytes();
  return walk.order != RowOrder::by_community && x.rows * x.row_bytes() > cache - cache / 8 &&
         walk.sources.size() >= 12 * x.rows && cached_panel_bytes(x) > 0;
}

/// Copies whole lines, with whatever follows the columns, as far as `x` has that much.
void pack_panel(const Input& x, Columns columns, const Output& panel, Executor& executor) {
  constexpr std::int64_t kAhead = 32;
  const std::int64_t stride = x.row_bytes();
  const std::int64_t bytes = panel.row_bytes();
  const std::int64_t total = x.rows * stride;
  const std::int64_t first = columns.begin * size_of(x.dtype);
  const char* from = static_cast<const char*>(x.data);
  char* to = static_cast<char*>(panel.data);
  const bool spares_cache = total > last_level_cache_bytes() / 2;
  parallel_for(executor, x.rows, grain_for(panel.width / 2), [=](auto begin, auto end) {
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t at = first + row * stride;
      if (at + kAhead * stride + bytes > total) {
        std::memcpy(to + row * bytes, from + at, std::min(bytes, total - at));
        continue;
      }
      for (std::int64_t byte = 0; byte < bytes; byte += kCacheLine) {
        if (spares_cache) __builtin_prefetch(from + at + kAhead * stride + byte, 0, 0);
        std::memcpy(to + row * bytes + byte, from + at + byte, kCacheLine);
      }
    }
  });
}

void reduce_in_panels(RowReduction job, const Walk& walk, const Input& x,
                      const SortedWeights& weights, Executor& executor) {
  const std::int64_t bytes = cached_panel_bytes(x);
  const std::int64_t line = kCacheLine / size_of(x.dtype);
  const std::int64_t width = bytes / size_of(x.dtype);
  const Storage storage(x.rows, bytes);
  for (std::int64_t column = 0; column < x.width; column += width) {
    job.columns = {column, std::min(x.width, column + width)};
    const std::int64_t stride = ceil_div(job.columns.end - column, line) * line;
    pack_panel(x, job.columns, {storage.data(), x.dtype, x.rows, stride}, executor);
    const Input panel(storage.data(), x.dtype, x.rows, stride);
    job.self_panel = panel;
    reduce_rows(job, RowMessages(panel, walk.sources, weights, column), executor);
  }
}

void check_options(const Graph& graph, const Input& x, const SpmmOptions& options) {
  const DType accumulator = accumulator_of(x.dtype);
  const std::int64_t targets = graph.num_targets();
  if (options.weight) {
    require(options.weight->rows == graph.num_edges(), "spmm: weight has ", options.weight->rows,
            " rows, but the graph has ", graph.num_edges(), " edges");
    head_width_of("spmm", x.width, options.weight->width);
    check_array("spmm", "weight", options.weight,
                {x.dtype, graph.num_edges(), options.weight->width});
  }
  check_array("spmm", "the source scale", options.scales.source, {accumulator, x.rows, 1});
  check_array("spmm", "the target scale", options.scales.target, {accumulator, targets, 1});
  check_array("spmm", "self_scale", options.self_scale, {accumulator, targets, 1});
  require(!options.self_scale || x.rows == targets,
          "spmm: self_scale needs as many sources as targets");
  check_array("spmm", "addend", options.addend, like(x, targets));
  check_array("spmm", "bias", options.bias, like(x, 1));
}

}  // namespace

void spmm(const Graph& graph, Input x, Reduce reduce, Output out, const SpmmOptions& options,
          Executor& executor) {
  require(reduce != Reduce::mul, "spmm: reduce must be sum, mean, min or max");
  check_node_rows("spmm", "x", x, "source", graph.num_sources());
  check_array("spmm", "out", out, like(x, graph.num_targets()));
  check_options(graph, x, options);
  if (out.size() == 0) return;

  const RowOrder order = choose_order(graph, x, options.weight.has_value(), executor);
  // Weights that have to be moved anyway had better go straight to the order that will last.
  const bool at_once = order == RowOrder::by_degree && options.weight && options.weight->width == 1;
  const Walk walk =
      Walk::of(graph, graph.num_edges() > 0 ? order : RowOrder::by_id, executor, at_once);
  // A sum that has had only one of two scales could overflow, so then both go into the weights.
  const bool folds_target =
      options.scales.source && (reduce == Reduce::sum || reduce == Reduce::mean);
  const NodeScales per_edge = {options.scales.source,
                               folds_target ? options.scales.target : std::nullopt};
  const Input per_row = folds_target ? Input() : options.scales.target.value_or(Input());
  const RowReduction job = {
      .offsets = walk.offsets,
      .reduce = reduce,
      .out = out,
      .epilogue = {per_row, options.self_scale.value_or(Input()), x,
                   options.addend.value_or(Input()), options.bias.value_or(Input())},
      .out_rows = walk.targets};
  const bool weight_per_column = options.weight && options.weight->width == x.width && x.width > 1;
  const WalkWeights held(graph, walk, weight_per_column ? std::nullopt : options.weight, per_edge,
                         x.width, executor);
  const SortedWeights& weights = held.sorted();
  if (graph.num_edges() == 0) {
    // With no messages to read, `out` serves as their matrix: `x` may have no memory at all.
    reduce_rows(job, RowMessages({out.data, out.dtype, out.rows, out.width}, {}), executor);
  } else if (weight_per_column) {
    reduce_rows(
        job,
        ProductMessages(x, walk.sources, *options.weight, walk.edge_ids(graph, executor), weights),
        executor);
  } else if (panels_pay(walk, x)) {
    reduce_in_panels(job, walk, x, weights, executor);
  } else {
    reduce_rows(job, RowMessages(x, walk.sources, weights), executor);
  }
}

}  // namespace edgewise
