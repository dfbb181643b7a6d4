// What the ops see of the SIMD kernels: plain argument blocks and a table of functions per dtype.
// Kernels run on one thread and check nothing. "Stored" data has the table's dtype, "accumulated"
// data its accumulator's. Strides count elements.
#pragma once

#include <cstdint>

#include "edgewise/array.h"
#include "kernels/cpu/rules.h"

namespace edgewise::cpu {

/// How far past its last edge a kernel may read a list of sources, in order to prefetch.
constexpr int kMaxLookahead = 64;

/// out[r] = combination of x[sources[e]] over the edges e of row r.
struct ReduceArgs {
  const std::int64_t* offsets;  // [rows + 1]; the lists below start at edge offsets[0]
  std::int64_t rows;
  const std::int32_t* sources;
  const void* weights;  // accumulated
  const void* x;        // stored
  std::int64_t x_stride;
  std::int64_t x_size;  // elements that may be read from x; only the narrow kernels use it
  int width;
  void* out;  // accumulated
  std::int64_t out_stride;
  const std::int32_t* out_rows;  // where each row goes in `out`; null to keep their order
  bool bypass_cache;             // the rows of out must be whole cache lines
  std::int64_t* winners;         // [rows, width]: the first winning edge, counted from offsets[0]
};

/// totals[index[i]] is combined with src[i], in order.
struct PushArgs {
  Indices index;
  const void* src;  // stored, [index.size(), width]
  int width;
  void* totals;  // accumulated, [groups, width]
  std::int64_t groups;
  std::int64_t* counts;  // [groups], or null
};

/// out = totals / count * scale + self_scale * self + addend + bias, rounded once.
/// Every pointer but `totals` and `out` may be null.
struct FinishArgs {
  const void* totals = nullptr;  // accumulated
  std::int64_t totals_stride = 0;
  std::int64_t rows = 0;
  std::int64_t width = 0;
  void* out = nullptr;                     // stored
  std::int64_t stride = 0;                 // of out, self and addend
  const std::int64_t* offsets = nullptr;   // [rows + 1], giving the counts
  const void* scale = nullptr;             // accumulated, [rows]
  const void* self_scale = nullptr;        // accumulated, [rows]
  const void* self = nullptr;              // stored
  const void* addend = nullptr;            // stored
  const void* bias = nullptr;              // stored, [width]
  const std::int32_t* out_rows = nullptr;  // which row of the arrays above each row of totals is
  bool bypass_cache = false;               // the rows of out must be whole cache lines
};

/// One result for each pair of rows a[a_rows[i]] and b[b_rows[i]].
struct PairArgs {
  std::int64_t count;
  const std::int64_t* a_rows;
  const std::int64_t* b_rows;
  const void* a;  // stored
  const void* b;  // stored
  std::int64_t stride;
  std::int64_t width;
  void* out;  // accumulated
  std::int64_t out_stride;
};

enum class PairOp : std::uint8_t { add, sub, mul, div, first };

/// What an element yields where weights[i] * a equals b, the result of a min or max.
enum class WinnerValue : std::uint8_t { one, weight_times_share, a_times_share };

struct WinnerArgs {
  PairArgs pairs;
  const void* weights;  // [count], or null for ones
  const void* shares;   // laid out as b
  WinnerValue value;
};

using ReduceKernel = void (*)(const ReduceArgs&);
/// Fails at a bad index, and at a row that begins with the identity of a min or max, since its
/// group could then look empty.
using PushKernel = bool (*)(const PushArgs&);

struct Kernels {
  /// The most columns whose accumulators fit in registers.
  int (*tile_width)(Combine combine);
  /// `width` is at most one tile, or a multiple of it.
  ReduceKernel (*reduce)(Combine combine, int width);
  /// For whole rows of a few columns; `consecutive` ones ignore `sources`. Null where there is
  /// none.
  ReduceKernel (*reduce_narrow)(Combine combine, int width, bool consecutive);
  /// Null where there is none.
  PushKernel (*push)(Combine combine, int width);
  void (*finish)(const FinishArgs& args);
  void (*widen)(const void* stored, std::int64_t count, void* accumulated);
  void (*dot)(const PairArgs& args);
  void (*pairwise)(PairOp op, const PairArgs& args);
  /// Only for dtypes that are their own accumulator.
  void (*winners)(const WinnerArgs& args);
};

/// Makes this thread's cache-bypassing stores visible to others.
inline void finish_bypassing() {
#ifdef __SSE2__
  __builtin_ia32_sfence();
#endif
}

/// The active instruction set's table.
const Kernels& kernels_for(DType dtype);

}  // namespace edgewise::cpu
