// The steps of a combination, each on one block of rows. They run on one thread and check nothing.
//
// A product's right side is *packed*: up to kBlockRows of its rows, cut into tiles one vector wide,
// and padded with zeros. Sums have whole vectors too. Strides count elements.
#pragma once

#include <cstdint>

namespace edgewise::cpu {

/// The rows of a block, and the most steps of one product. Results depend on it.
constexpr int kBlockRows = 64;
/// The vectors from one tile to the next. It is odd, so that tiles do not share cache sets.
constexpr int kTileStride = kBlockRows + 1;

constexpr int kLinesInFetch = 4;

/// Row r starts at x + r * stride. It is fetched at the multiples of `spacing` below `limit`.
struct RowsToFetch {
  const std::int32_t* next;
  const std::int32_t* end;
  const void* x;
  std::int64_t stride;  // in bytes, like the rest
  std::int64_t spacing;
  std::int64_t limit;
  std::int64_t done = 0;  // of the next row
};

/// What the next block will read, for a product to fetch as it goes.
struct Upcoming {
  RowsToFetch* next = nullptr;
  RowsToFetch* end = nullptr;
};

/// sums[places[i]] += the sum, over k below depth, of left[i][first + k * step] * right[k]
template <typename T>
struct ProductArgs {
  const T* const* left;
  std::int64_t first;
  std::int64_t step;
  std::int64_t rows;
  int depth;
  const T* right;  // packed
  std::int64_t vectors;
  int vectors_at_once;  // whose tiles stay in the first-level cache
  T* sums;
  std::int64_t stride;
  const std::int32_t* places;
  Upcoming* upcoming;
};

/// out[places[i]] = factors[i] * the weighted sum of x[sources[e]], for e in [begins[i], ends[i])
template <typename T>
struct NeighbourSumArgs {
  int rows = 0;
  const std::int64_t* begins = nullptr;
  const std::int64_t* ends = nullptr;
  const T* factors = nullptr;
  const std::int32_t* sources;  // read kMaxLookahead further
  const T* weights;             // or null
  const T* source_scale;        // or null
  const T* x;
  std::int64_t width;
  T* out = nullptr;
  std::int64_t out_stride = 0;
  const std::int32_t* places = nullptr;
};

enum class Curve : std::uint8_t { straight, relu, leaky_relu, elu };

template <typename T>
struct TailArgs {
  int rows;
  std::int64_t width;
  Curve curve;
  T slope;                  // backwards through a ReLU, that of its positive side
  const T* from = nullptr;  // the sums, or the gradient
  std::int64_t stride;      // of the sums and `factors`
  const T* factors;         // dropout's, or null
  /// For the ReLUs, a word for each column and 32 rows. For the ELU, its slopes. Or null.
  void* trace = nullptr;
  T* out = nullptr;
  bool bypasses_cache = false;         // the rows of `out` must be whole, aligned vectors
  const T* bias = nullptr;             // forwards
  const T* const* residual = nullptr;  // forwards
  std::uint8_t* live = nullptr;        // backwards
  T* column_sums = nullptr;            // backwards: zeros at first, with room for two vectors more
};

template <typename T>
struct CombinationKernels {
  int lanes;
  void (*multiply)(const ProductArgs<T>& args);
  /// The same result, from only the steps that each row's mask has.
  void (*multiply_marked)(const ProductArgs<T>& args, const std::uint64_t* masks);
  /// Marks what is not 0 among each row's `depth` elements, and returns how many those are.
  std::int64_t (*mark_rows)(const T* const* rows, int count, std::int64_t first, int depth,
                            std::uint64_t* masks);
  /// Likewise for each column of packed rows, padding included.
  std::int64_t (*mark_columns)(const T* packed, int count, std::int64_t vectors,
                               std::uint64_t* masks);
  void (*pack)(const T* const* rows, int count, std::int64_t width, T* packed);
  void (*sum_neighbours)(const NeighbourSumArgs<T>& args);
  /// sums[places[i]] += rows[i]
  void (*add_rows)(const T* const* rows, int count, std::int64_t width, T* sums,
                   std::int64_t stride, const std::int32_t* places);
  /// out[places[i]] = rows[i]
  void (*copy_rows)(const T* const* rows, int count, std::int64_t width, T* out,
                    std::int64_t stride, const std::int32_t* places, bool bypasses_cache);
  /// Dropout's factors for `count` elements of a run. It may write up to a vector more.
  void (*draw_factors)(std::uint64_t key, int first, int count, std::uint32_t threshold, T scale,
                       T* out);
  /// Both return whether `from` is finite.
  bool (*tail)(const TailArgs<T>& args);
  bool (*tail_gradient)(const TailArgs<T>& args);
};

struct CombinationKernelTables {
  CombinationKernels<float> float32;
  CombinationKernels<double> float64;
};

}  // namespace edgewise::cpu
