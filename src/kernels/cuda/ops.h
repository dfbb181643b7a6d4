// The ops on an NVIDIA GPU. Every address is of contiguous device memory, and null means absent.
// No call waits for the device, so a bad index or ptr stops it with a device-side assertion.
#pragma once

#include <cstdint>
#include <functional>

#include "edgewise/attention.h"
#include "edgewise/reduce.h"

namespace edgewise::cuda {

struct Context {
  void* stream = nullptr;
  /// The memory must outlast the work that this call puts on the stream.
  std::function<void*(std::int64_t bytes)> allocate;

  template <typename T>
  T* workspace(std::int64_t count) const {
    return static_cast<T*>(allocate(count * static_cast<std::int64_t>(sizeof(T))));
  }
};

/// 32- or 64-bit numbers, each of which must lie in [0, bound).
struct Ids {
  const void* data = nullptr;
  bool is_wide = false;
  std::int64_t bound = 0;
  std::int64_t stride = 1;
};

/// Edges in order of the row that they lead to. The last three come from a plan, and are trusted.
struct Segments {
  const std::int64_t* ptr = nullptr;
  std::int64_t rows = 0;
  std::int64_t edges = 0;
  const std::int32_t* order = nullptr;    ///< The caller's number of each.
  const std::int32_t* owners = nullptr;   ///< The row of each.
  const std::int32_t* sources = nullptr;  ///< If absent, the caller's edge e reads row e.
};

/// The row of each edge in the caller's order: by `index`, else by the `ptr` of `index.bound` rows.
struct Ends {
  Ids index;
  const std::int64_t* ptr = nullptr;
};

/// weight[edge, head] * source_scale[source] * target_scale[row] * x[source]
struct Messages {
  const void* x = nullptr;
  DType dtype = DType::float32;
  std::int64_t width = 1;
  const float* weight = nullptr;
  std::int64_t heads = 1;
  const float* source_scale = nullptr;
  const float* target_scale = nullptr;
  bool skips_loops = false;  ///< It needs sources, and a sum.
};

/// out = reduction + self_scale * x + addend + bias, in the messages' dtype.
struct Result {
  Reduce reduce = Reduce::sum;
  void* out = nullptr;
  std::int64_t* arg = nullptr;
  const float* self_scale = nullptr;
  const void* addend = nullptr;
  const void* bias = nullptr;
};

struct TileShape {
  bool is_parallel = false;  ///< Whether a warp scans the edges, or each thread walks its own.
  int steps = 0;             ///< Edges for each thread; 0 leaves the whole shape to the rule.
};

/// Edges as a caller holds them. `sources` is absent for a plain index.
struct EdgeList {
  Ends targets;
  Ids sources;
  std::int64_t edges = 0;
  /// Unless negative: so many loops follow the edges, whose own loops lead into one spare row.
  std::int64_t loops = -1;
};

/// A checked copy of an `EdgeList`, in its order.
struct EdgeCopy {
  std::int32_t* targets = nullptr;
  std::int32_t* sources = nullptr;
};

/// The arrays of `Segments`, and each row's number of loops. The last two need sources.
struct Plan {
  std::int64_t* ptr = nullptr;
  std::int64_t rows = 0;
  std::int64_t edges = 0;
  std::int32_t* order = nullptr;
  std::int32_t* owners = nullptr;
  std::int32_t* sources = nullptr;
  std::int32_t* loops = nullptr;
};

/// In one launch: fills `copy` from `given`, unless that is absent, and sorts it stably into
/// `plan`, unless it equals `sorted_before`, the copy that the plan was last made from.
void plan(const Context& context, const EdgeList& given, EdgeCopy copy, EdgeCopy sorted_before,
          const Plan& plan);

/// For each row, 1 / degree and 1 / sqrt(degree), or 0 without edges. Either may be absent. With
/// `replaces_loops`, each row has exactly one loop.
void degree_scales(const Context& context, const Plan& plan, bool replaces_loops, float* inverses,
                   float* inverse_roots);

/// Sum, mean, min or max. The same input and shape always give the same bits.
void reduce(const Context& context, const Segments& segments, const Messages& messages,
            const Result& result, TileShape shape = {});

/// One end's rows, times its scale.
struct Operand {
  const void* values = nullptr;
  Ends ends;
  const float* scale = nullptr;
};

/// `edges` rows of `heads` equal parts.
struct EdgeRows {
  std::int64_t edges = 0;
  std::int64_t width = 1;
  std::int64_t heads = 1;
  DType dtype = DType::float32;
};

enum class Pairing : std::uint8_t { copy, add, sub, div, dot };

/// out[e] = op(a[end of e], b[other end]); `dot` gives one number for each head, and `copy` reads
/// only `a`. An edge outside a ptr's span gets 0.
void sddmm(const Context& context, const EdgeRows& shape, Pairing op, const Operand& a,
           const Operand& b, void* out);

// The rest is float32. `groups` describes the same rows as `segments`.

void softmax(const Context& context, const Segments& segments, Ends groups, std::int64_t width,
             const float* src, float* out);
void softmax_backward(const Context& context, const Segments& segments, Ends groups,
                      std::int64_t width, const float* grad, const float* result, float* out);

/// The gradient of a min or max over rows that gave `result`. Ties share it evenly.
void extreme_backward(const Context& context, const Segments& segments, Ends groups,
                      std::int64_t width, const float* grad, const float* src, const float* result,
                      float* out);

/// A graph in the caller's order, and sorted by each end.
struct PlannedGraph {
  Ids sources;
  Ids targets;
  Segments incoming;
  Segments outgoing;
};

void spmm_extreme_backward(const Context& context, const PlannedGraph& graph,
                           const Messages& messages, const float* grad, const float* result,
                           float* grad_x, float* grad_weight);

/// GINE's sum of relu(x[source] + edge), and its gradients. Each row has `width` columns.
void rectified_sum(const Context& context, const Segments& incoming, std::int64_t width,
                   const float* x, const float* edge, float* out);
void rectified_sum_backward(const Context& context, const Segments& outgoing, std::int64_t width,
                            const float* x, const float* edge, const float* grad, float* grad_x,
                            float* grad_edge);

/// As in `edgewise/attention.h`, with any projection already applied to `edge`.
struct Attention {
  Segments incoming;
  Score score = Score::dot;
  std::int64_t heads = 1;
  std::int64_t key_width = 1;
  std::int64_t value_width = 1;
  const float* query = nullptr;
  const float* key = nullptr;
  const float* value = nullptr;
  const float* edge = nullptr;
  const float* vector = nullptr;
  float factor = 1;  ///< The scale of `dot`, or else the negative slope.
  double dropout = 0;
  const std::int64_t* seed = nullptr;
  bool reports_weights_before_dropout = false;
};

struct Attended {
  float* out = nullptr;
  float* normalizers = nullptr;  ///< [targets, 2, heads]: each softmax's peak, and its total.
  float* weights = nullptr;
};

struct AttentionGradients {
  float* query = nullptr;
  float* key = nullptr;
  float* value = nullptr;
  float* edge = nullptr;
  float* vector_terms = nullptr;  ///< A row for each target. They add up to the vector's gradient.
};

void attention(const Context& context, const Attention& given, const Attended& result);

/// `grad_weights` needs `result.weights`.
void attention_backward(const Context& context, const Attention& given, const Segments& outgoing,
                        const Attended& result, const float* grad, const float* grad_weights,
                        const AttentionGradients& gradients);

/// out[k, node, head] = x[node, head] . vectors[k, head]; `shape.edges` counts the nodes.
void head_scores(const Context& context, const EdgeRows& shape, std::int64_t count, const float* x,
                 const float* vectors, float* out);

/// `vector_terms` is [runs, count, width], and adds up to the vectors' gradient.
void head_scores_backward(const Context& context, const EdgeRows& shape, std::int64_t count,
                          const float* x, const float* vectors, const float* grad, float* grad_x,
                          std::int64_t runs, float* vector_terms);

/// Makes `device` current for this thread, and returns the one that was.
int exchange_device(int device);

}  // namespace edgewise::cuda
