// Fused message passing. Nothing of size edges x features is allocated, and a call that throws has
// written nothing. Arrays hold one matrix (batch 1), and edge data is in the caller's edge order.
#pragma once

#include <cstdint>
#include <optional>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/graph.h"
#include "edgewise/reduce.h"
#include "edgewise/sparse.h"

namespace edgewise {

/// One factor per node, applied to every edge at that node. Their dtype is the accumulator's.
struct NodeScales {
  std::optional<Input> source = std::nullopt;
  std::optional<Input> target = std::nullopt;
};

struct SpmmOptions {
  /// [edges, heads]. Each head weights `x.width / heads` consecutive columns.
  std::optional<Input> weight = std::nullopt;
  NodeScales scales = {};
  /// Adds `self_scale[t] * x[t]` to row t. [targets, 1], in the accumulator's dtype.
  std::optional<Input> self_scale = std::nullopt;
  /// Added to the result. [targets, width].
  std::optional<Input> addend = std::nullopt;
  /// Added to every row. [1, width].
  std::optional<Input> bias = std::nullopt;
};

/// out[t] = reduction, over the edges e from s to t, of weight[e] * x[s].
void spmm(const Graph& graph, Input x, Reduce reduce, Output out, const SpmmOptions& options = {},
          Executor& executor = default_executor());

/// The gradients of a float32 or float64 `min` or `max` SpMM that gave `result`. Ties share them
/// evenly. Either output may be left out.
void spmm_extreme_backward(const Graph& graph, Input grad, Input x, std::optional<Input> weight,
                           Input result, std::optional<Output> grad_x,
                           std::optional<Output> grad_weight,
                           Executor& executor = default_executor());

/// A `min` or `max` SpMM that names its winners. Row t of `edges` lists the sources of the edges
/// into t, and `weight` is [edges, 1]. Each product is rounded to x's dtype before it is compared.
/// `arg` is filled, in the shape of `out`, with the position of the first edge that attains each
/// result, or with the number of edges for an empty row.
void spmm_arg(const Pattern& edges, Input x, std::optional<Input> weight, Reduce reduce, Output out,
              std::int64_t* arg, Executor& executor = default_executor());

enum class EdgeOp : std::uint8_t { dot, add, sub, mul, div };

/// out[e] = op(a[s], b[t]) for each edge e from s to t. For `dot`, `out` is [edges, heads], and
/// each head covers `a.width / heads` consecutive columns. Only `dot` takes scales.
void sddmm(const Graph& graph, Input a, Input b, EdgeOp op, Output out,
           const NodeScales& scales = {}, Executor& executor = default_executor());

}  // namespace edgewise
