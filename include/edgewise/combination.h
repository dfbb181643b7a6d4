// A layer and what follows it, in one pass over blocks of rows. The floats of a call are all
// float32 or all float64. A row's value depends on neither the other rows nor the thread count.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "edgewise/dropout.h"
#include "edgewise/spmm.h"

namespace edgewise {

/// Row numbers that increase.
using Places = std::optional<std::span<const std::int64_t>>;

/// The sum or mean, at each target, of its edges' weights and scales times their sources' rows.
struct Neighbours {
  Graph graph;  // with 32-bit indices
  bool averages = false;
  std::optional<Input> weight = std::nullopt;  // [edges, 1]
  NodeScales scales = {};
};

/// Asks for operand^T * rows, which is how a matrix gets its gradient.
struct Pairing {
  Input rows;
  Places places;  // which of `rows` goes with each row of the operand; else the one of its number
  Output out;     // [operand's width, rows' width]
};

/// Keeps the operand's rows that can be other than zero, and flags them. The rest are not written.
struct KeptRows {
  Output rows;
  std::span<std::uint8_t> flags;
};

/// An *operand*, made from `x`, times a matrix.
///
/// Without neighbours, row i of the operand is row `places[i]` of `x`, or with `spreads` row
/// `places[i]` is row i, and the rest are zero. No places stand for 0, 1, 2, ...
struct Term {
  Input x;
  std::optional<Input> matrix = std::nullopt;  // [outputs, inputs]
  bool is_matrix_by_input = false;             // [inputs, outputs] instead
  std::optional<Neighbours> neighbours = std::nullopt;
  Places places = std::nullopt;
  bool spreads = false;
  /// A flag for each row of `x`. Those with 0 count as zero, and are not read.
  std::optional<std::span<const std::uint8_t>> live = std::nullopt;
  std::optional<KeptRows> kept = std::nullopt;
  std::optional<Pairing> pairing = std::nullopt;
};

enum class Activation : std::uint8_t { none, relu, leaky_relu, elu };

/// An activation, and then dropout.
struct Tail {
  Activation activation = Activation::none;
  double slope = 0;  // of the leaky ReLU, or the ELU's alpha
  std::optional<Drops> drops = std::nullopt;
  Places dropped_rows = std::nullopt;  // where each row stands in the matrix that the mask is for
};

/// The bytes that `combine` records for `tail_gradient`: a bit for each element under a ReLU, and
/// a float under an ELU.
std::int64_t trace_bytes(Activation activation, DType dtype, std::int64_t rows, std::int64_t width);

/// tail(the sum of the terms + bias) + residual
struct Combination {
  std::int64_t rows;
  std::span<const Term> terms;
  std::optional<Input> bias = std::nullopt;  // [1, outputs]
  Tail tail = {};
  std::optional<Input> residual = std::nullopt;
  Places residual_places = std::nullopt;
  std::span<std::uint8_t> trace = {};  // empty if none is wanted
};

/// Returns whether the matrices and the sums are finite. If not, products with zero that were
/// skipped would have mattered. Without `out`, only kept rows and pairings are computed.
bool combine(const Combination& call, std::optional<Output> out,
             Executor& executor = default_executor());

struct TailGradients {
  std::optional<Output> sums;  // may be left out where the tail does nothing
  std::optional<Output> bias;
  std::span<std::uint8_t> live;  // for each row of `sums`, whether it is other than zero
};

/// Returns how many rows are live, or nothing if `grad` is not finite.
std::optional<std::int64_t> tail_gradient(Input grad, const Tail& tail,
                                          std::span<const std::uint8_t> trace,
                                          const TailGradients& out,
                                          Executor& executor = default_executor());

}  // namespace edgewise
