// An expression for each edge, evaluated and reduced a block of edges at a time, so that memory
// does not grow with edges x width. The backward pass computes it again. All floats are float32,
// or all float64. A call that throws may have written part of its outputs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/graph.h"

namespace edgewise::passes {

/// Gradients at kinks and ties are torch's.
enum class Op : std::uint8_t {
  read,      // the row of `table` that `index` names
  arranged,  // some `columns` of the operands, which stand side by side
  product,   // with `table` [width, the operand's width] transposed, plus `bias`
  outer,     // the second operand times each column of the first in turn
  dropped,   // row `index` of the dropout with this `seed`, chance `first` and scale `second`
  // The operand as [width / inner, any, inner], reduced along the middle.
  sum,
  amax,
  amin,
  norm,
  // Of two operands.
  add,
  sub,
  mul,
  div,
  maximum,
  minimum,
  // Of one operand, with the numbers `first` and `second` where they need any.
  plus,
  times,
  over,
  power,
  clamp,
  open_clamp,  // with no gradient at its bounds
  leaky_relu,
  elu,
  softplus,  // beta and threshold
  relu,
  silu,
  gelu,
  gelu_tanh,
  sigmoid,
  tanh,
  exp,
  log,
  sqrt,
  reciprocal,
  abs,
  sin,
  cos,
  detach,
};

/// In the order of `Op`.
std::span<const std::string_view> op_names();

/// An index is a place in `Pass::indices`, or one of these.
constexpr int kByEdge = -1;
constexpr int kByTarget = -2;
constexpr int kBySource = -3;
constexpr int kFirstRow = -4;

constexpr int kNoTable = -1;

/// A row of `width` floats for each edge.
struct Term {
  Op op;
  std::int64_t width;
  std::vector<int> operands = {};  // earlier terms
  /// Places in `Pass::tables`, which no other term names.
  int table = kNoTable;
  int bias = kNoTable;
  int index = kByEdge;
  double first = 0;
  double second = 0;
  std::int64_t inner = 1;
  std::vector<std::int64_t> columns = {};
  std::uint64_t seed = 0;
};

/// A matrix whose rows are `stride` elements apart.
struct Table {
  Input values;
  std::int64_t stride;

  Table(Input values = {}) : Table(values, values.width) {}
  Table(Input values, std::int64_t stride) : values(values), stride(stride) {}
};

/// `each` is a row for each edge. The others give a row for each target, which is 0 if it has no
/// edges. `squares` is the sum of squared distances from the mean.
enum class Reduction : std::uint8_t { each, sum, min, max, squares };

struct Result {
  int term;
  Reduction reduction;
};

struct Pass {
  std::int64_t num_edges;
  std::vector<Term> terms;
  std::vector<Result> results;
  std::vector<Table> tables;
  std::vector<Indices> indices = {};
  /// Without it, all the edges have one target, and there is no `min` or `max`.
  std::optional<Graph> graph = {};
};

struct Evaluated {
  Output values;
  /// Of the same shape, for the gradient of `min` or `max`. `squares` needs them, for its sums.
  std::optional<Output> notes = {};
};

/// `out` has an entry for each result.
void evaluate(const Pass& pass, std::span<const Evaluated> out,
              Executor& executor = default_executor());

struct Feedback {
  std::optional<Table> grad;
  std::optional<Input> values = {};  // for `min` and `max`
  std::optional<Input> notes = {};   // for those, and `squares`
};

/// `feedback` has an entry for each result, and `gradients` for each table. Returns which of them
/// were written: one that no `grad` reaches is left alone.
std::vector<bool> differentiate(const Pass& pass, std::span<const Feedback> feedback,
                                std::span<const std::optional<Output>> gradients,
                                Executor& executor = default_executor());

}  // namespace edgewise::passes
