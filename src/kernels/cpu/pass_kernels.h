// The instructions of a pass, each on one block of edges. They run on one thread and check nothing.
//
// A value is a list of pointers, one to each edge's row. A row may be read a vector past its end,
// and a *register's* row may be written up to a whole number of vectors. What is there is ignored.
#pragma once

#include <cstdint>

namespace edgewise::cpu {

template <typename T>
using RowsIn = const T* const*;
template <typename T>
using RowsOut = T* const*;

constexpr int kFetchedBytes = 128;
/// Fetches go out together, from different rows, since each batch waits once for its pages'
/// addresses.
constexpr int kPiecesInBatch = 6;

/// What the next block will touch, in pieces of kFetchedBytes, for a kernel to fetch as it goes.
struct Ahead {
  const char* const* pieces = nullptr;
  int batches = 0;
};

/// Functions of single elements. A slope takes the gradient, and then x or the result y.
enum class Map : std::uint8_t {
  add,
  sub,
  mul,
  div,
  maximum,
  minimum,
  plus,
  times,
  over,
  clamp,
  open_clamp,
  leaky_relu,
  relu,
  abs,
  silu,  // x and its sigmoid
  equal,
  ratio_or_zero,
  // Several ops, each rounded, and then raised to `first`. `second` is -0.
  floored_add,
  add_add,      // a + b + c
  mul_add,      // a * b + c
  sub_mul_add,  // (a - b) * c + d
  clamp_slope,
  open_clamp_slope,
  leaky_relu_slope,
  relu_slope,     // y
  sigmoid_slope,  // y
  tanh_slope,     // y
  abs_slope,
  softplus_slope,  // x and its decay
  silu_slope,      // x and its sigmoid
  greater_slope,   // x, and what it was compared with
  winners,         // what to add to, the gradient, x, the extreme and its note
  deviations,      // what to add to, the gradient, x and the sum
  reciprocal,
  sqrt,
  // These take several times as long.
  power,
  elu,
  decay,     // exp(-|x * first|)
  softplus,  // x and its decay
  gelu,
  gelu_tanh,
  sigmoid,
  tanh,
  exp,
  log,
  sin,
  cos,
  elu_slope,

  gelu_slope,
  gelu_tanh_slope,
};

constexpr int kMostMapOperands = 5;

template <typename T>
struct MapArgs {
  Map map;
  int rows;
  std::int64_t width;
  RowsIn<T> in[kMostMapOperands];
  RowsOut<T> out;  // a register, which may be an operand's
  T first = 0;
  T second = 0;
  const T* sizes = nullptr;  // of each row's group, for `deviations`
  Ahead ahead = {};
};

/// `count` columns, from `to` on, that are those of an operand from `from` on, or all that one.
struct ColumnRun {
  int operand;
  bool repeats;
  std::int64_t from;
  std::int64_t to;
  std::int64_t count;
};

template <typename T>
struct ArrangeArgs {
  int rows;
  std::int64_t width;  // of `out`
  const ColumnRun* runs;
  std::int64_t num_runs;
  const RowsIn<T>* in;
  RowsOut<T> out;
};

enum class Fold : std::uint8_t { sum, min, max };

/// A row is [width / inner, depth, inner].
template <typename T>
struct FoldArgs {
  Fold fold;
  int rows;
  std::int64_t width;
  std::int64_t depth;
  std::int64_t inner;
  RowsIn<T> in;
  RowsIn<T> factors;  // of a sum, or null
  RowsOut<T> out;
  Ahead ahead;
};

/// out[r] = addend[r] + left[r] * right. Row k of the right side's panel p, which is
/// `panel_width` wide, starts at right + p * panel_step + k * step.
template <typename T>
struct MultiplyArgs {
  int rows;
  std::int64_t width;
  std::int64_t depth;
  RowsIn<T> left;
  const T* right;
  std::int64_t step;
  std::int64_t panel_step;
  RowsIn<T> addend;  // or null
  RowsOut<T> out;    // a register
  Ahead ahead;
};

/// out [height, width] is, or gains, the sum of the outer products of left[r] and right[r].
template <typename T>
struct OuterSumArgs {
  int rows;
  std::int64_t height;
  std::int64_t width;
  RowsIn<T> left;
  RowsIn<T> right;
  T* out;
  bool adds;
  Ahead ahead;
};

/// out[r][i] = the dot product of in[r] and row i of matrices[r], which is [width, depth].
template <typename T>
struct DotsArgs {
  int rows;
  std::int64_t width;
  std::int64_t depth;
  RowsIn<T> in;
  RowsIn<T> matrices;
  RowsOut<T> out;  // a register
  Ahead ahead;
};

/// Segment s has the rows from starts[s] to starts[s + 1], which are those of one group.
struct Segments {
  int count;
  const int* starts;
  std::int64_t held;  // how many edges the first segment's results already stand for
  std::int64_t rank;  // how many edges of its group come before it
};

/// The note of an extreme is its winner's rank in the group if there is one winner, and that is
/// below this. Otherwise it is minus the number of winners. That of a sum of squares is the sum.
constexpr std::int64_t kRanksNoted = 1 << 24;

template <typename T>
struct SegmentArgs {
  Segments segments;
  std::int64_t width;
  RowsIn<T> in;
  RowsIn<T> factors;  // of a sum, or null
  T scale;            // likewise
  RowsOut<T> out;     // for each segment
  RowsOut<T> notes;   // likewise, or null
  Ahead ahead;
};

/// to[places[i]] += factors[i] * from[picks[i]], where `to` has rows `stride` apart.
template <typename T>
struct PickedArgs {
  std::int64_t count;
  std::int64_t width;
  const T* factors;
  RowsIn<T> from;
  const std::int32_t* picks;
  T* to;
  std::int64_t stride;
  const std::int32_t* places;
};

constexpr int kRowsAddedAhead = 12;

template <typename T>
struct PassKernels {
  int lanes;
  int panel_width;
  void (*fetch)(Ahead ahead);
  void (*map)(const MapArgs<T>& args);
  void (*arrange)(const ArrangeArgs<T>& args);
  /// Its transpose: the one operand has the runs' `to`, and `out`, a register, their `from`.
  void (*collect)(const ArrangeArgs<T>& args);
  void (*fold)(const FoldArgs<T>& args);
  void (*multiply)(const MultiplyArgs<T>& args);
  void (*sum_outer)(const OuterSumArgs<T>& args);
  void (*dots)(const DotsArgs<T>& args);
  void (*add_picked)(const PickedArgs<T>& args);
  void (*sum)(const SegmentArgs<T>& args);
  void (*min)(const SegmentArgs<T>& args);
  void (*max)(const SegmentArgs<T>& args);
  void (*squares)(const SegmentArgs<T>& args);
  void (*copy)(int rows, std::int64_t width, RowsIn<T> from, RowsOut<T> to);
  /// `to` is read kRowsAddedAhead further.
  void (*add)(int rows, std::int64_t width, RowsIn<T> from, RowsOut<T> to);
  bool (*are_finite)(std::int64_t rows, std::int64_t width, RowsIn<T> in);
};

struct PassKernelTables {
  PassKernels<float> float32;
  PassKernels<double> float64;
};

}  // namespace edgewise::cpu
