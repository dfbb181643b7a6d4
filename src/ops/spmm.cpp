// Each source row is read once per edge, so what matters is where it is read from. Features that
// outgrow the last-level cache are cut into panels of columns that fit it, and the whole graph is
// walked once per panel. Where rows are reused enough, a panel is first copied out: lines at a
// power-of-two stride compete for a fraction of the cache's sets, and odd widths straddle lines.
#include "edgewise/spmm.h"

#include "ops/checks.h"
#include "ops/copy_rows.h"
#include "ops/edge_weights.h"
#include "ops/row_reduction.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

struct Panels {
  std::int64_t width;
  bool are_packed;
};

Panels choose_panels(const Graph& graph, const Input& x) {
  constexpr std::int64_t kMinDegreeToPack = 12;
  const std::int64_t cache = last_level_cache_bytes();
  const std::int64_t line = kCacheLine / size_of(x.dtype);
  if (const char* forced = std::getenv("EW_PANEL"))
    return {std::min<std::int64_t>(x.width, std::abs(std::atoi(forced))), std::atoi(forced) < 0};
  if (x.rows * x.row_bytes() <= cache / 2 || x.width <= 2 * line) return {x.width, false};
  if (graph.num_edges() >= kMinDegreeToPack * x.rows && x.rows * 2 * kCacheLine <= cache) {
    return {2 * line, true};
  }
  return {std::min(x.width, 4 * line), false};
}

void pack_panel(const Input& x, Columns columns, const Output& panel, Executor& executor) {
  parallel_for(executor, x.rows, grain_for(panel.width), [&](std::int64_t begin, std::int64_t end) {
    const char* first = static_cast<const char*>(x.at(begin, columns.begin));
    copy_rows(
        end - begin, (columns.end - columns.begin) * size_of(x.dtype),
        [first, stride = x.row_bytes()](std::int64_t i) { return first + i * stride; },
        panel.at(begin), panel.row_bytes());
  });
}

void reduce_in_panels(RowReduction job, const Graph& graph, const Input& x,
                      const SortedWeights& weights, Executor& executor) {
  const Indices sources = graph.sorted_sources(executor);
  const Panels panels = choose_panels(graph, x);
  const Storage storage(panels.are_packed ? x.rows * panels.width : 0, size_of(x.dtype));
  const std::int64_t line = kCacheLine / size_of(x.dtype);
  for (std::int64_t column = 0; column < x.width; column += panels.width) {
    job.columns = {column, std::min(x.width, column + panels.width)};
    if (!panels.are_packed) {
      reduce_rows(job, RowMessages(x, sources, weights), executor);
      continue;
    }
    const std::int64_t stride =
        std::min(panels.width, ceil_div(job.columns.end - column, line) * line);
    pack_panel(x, job.columns, {storage.data(), x.dtype, x.rows, stride}, executor);
    const Input panel(storage.data(), x.dtype, x.rows, stride);
    reduce_rows(job, RowMessages(panel, sources, weights, column), executor);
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

  const RowReduction job = {
      .offsets = graph.offsets(executor),
      .reduce = reduce,
      .out = out,
      .epilogue = {options.scales.target.value_or(Input()), options.self_scale.value_or(Input()), x,
                   options.addend.value_or(Input()), options.bias.value_or(Input())}};
  const bool weight_per_column = options.weight && options.weight->width == x.width && x.width > 1;
  Storage storage;
  const SortedWeights weights =
      sort_weights(graph, weight_per_column ? std::nullopt : options.weight, options.scales.source,
                   x.width, storage, executor);
  if (graph.num_edges() == 0) {
    // With no messages to read, `out` serves as their matrix: `x` may have no memory at all.
    reduce_rows(job, RowMessages({out.data, out.dtype, out.rows, out.width}, {}), executor);
  } else if (weight_per_column) {
    reduce_rows(job,
                ProductMessages(x, graph.sorted_sources(executor), *options.weight,
                                graph.sorted_edge_ids(executor), weights),
                executor);
  } else {
    reduce_in_panels(job, graph, x, weights, executor);
  }
}

}  // namespace edgewise
