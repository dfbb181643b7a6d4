// The heads take turns on a block's rows, which only the first has to fetch. The backward pass goes
// by target too, since the gradient has a row for each head and the values only one. With p the
// weights and d their gradient, a score's gradient is p * d - p * mean, where the target's mean of
// d is known only after its last edge. So one pass stores both terms, and a light one joins them.
#include "edgewise/shared_attention.h"

#include "edgewise/reduce.h"
#include "ops/attention_block.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kSharedOp = "shared_attention";

template <typename Array>
void check_shared(const Graph& graph, const PartialAttention& given, const Array& by_head,
                  const Array& normalizers) {
  const DType dtype = given.value.dtype;
  const std::int64_t targets = graph.num_targets();
  check_full_precision(kSharedOp, dtype);
  require(given.score == Score::gat && !given.vector && !(given.edge && given.edge->projection),
          kSharedOp, ": the score must be gat, with no vector or projection");
  require(given.heads > 0 && given.value.width > 0, kSharedOp, ": it needs a head and a column");
  check_node_rows(kSharedOp, "value", given.value, "source", graph.num_sources());
  check_array(kSharedOp, "key", given.key, {dtype, graph.num_sources(), given.heads});
  check_array(kSharedOp, "query", given.query, {dtype, targets, given.heads});
  if (given.edge) check_edge_features(kSharedOp, graph, *given.edge, dtype, given.heads);
  check_dropout(kSharedOp, graph, given);
  check_array(kSharedOp, "the result", by_head, {dtype, targets, given.value.width, given.heads});
  check_array(kSharedOp, "normalizers", normalizers, {dtype, targets, 2 * given.heads});
}

template <typename T>
class SharedAggregate final : public RowPass {
 public:
  explicit SharedAggregate(const PartialAttention& given)
      : heads_(given.heads), width_(given.value.width), block_(given, RowsBy::target) {}

  void run(const RowBlock& block, const Results& results) override {
    block_.score(block, weights_.data());
    block_.kernels.softmax({heads_, block.runs, weights_.data(), weights_.data(), scratch_.data(),
                            results.get<T>(kNormalizerRows)});
    block_.apply_dropout(weights_.data());
    for (std::int64_t head = 0; head < heads_; ++head) {
      for (std::int64_t i = 0; i < block.edges; ++i) scratch_[i] = weights_[i * heads_ + head];
      block_.kernels.sums(
          {{1, width_}, block.runs, scratch_.data(), {block_.values()}, out_of(results, head)});
    }
  }

  void merge(const Merge& parts) override {
    for (std::int64_t head = 0; head < heads_; ++head) {
      merge_head<T>({parts.results.get<T>(kNormalizerRows) + head, out_of(parts.results, head)},
                    {parts.more.get<T>(kNormalizerRows) + head, out_of(parts.more, head)},
                    {heads_, width_});
    }
  }

 private:
  static constexpr std::size_t kNormalizerRows = 1;

  T* out_of(const Results& results, std::int64_t head) const {
    return results.get<T>(0) + head * results.matrix_rows * width_;
  }

  std::int64_t heads_;
  std::int64_t width_;
  AttentionBlock<T> block_;
  AlignedVector<T> weights_ = block_.per_head();
  AlignedVector<T> scratch_ = block_.per_head();
};

template <typename T>
struct SharedBackward {
  const PartialAttention& given;
  Input grad;
  Input statistics;
  const SharedAttentionGradients& out;
  // [edges, heads], sorted by target, and through the leaky_relu.
  T* grad_scores;  // at first only p * d
  T* shares;       // p
  Output means;    // [targets, heads]
  /// [edges, heads], after dropout, in the caller's order. Only the values' gradient needs them.
  Output weights;
};

/// Sums each run of a block's rows of `heads` numbers.
template <typename T>
class RunTotals {
 public:
  void operator()(const cpu::Runs& runs, const T* rows, std::int64_t heads, T* out) const {
    cpu::block_kernels<T>().sums({{1, heads}, runs, ones_.data(), {block_rows(rows, heads)}, out});
  }

 private:
  AlignedVector<T> ones_ = AlignedVector<T>(kMaxRowBlockEdges, 1);
};

template <typename T>
class SharedTermsPass final : public RowPass {
 public:
  explicit SharedTermsPass(const SharedBackward<T>& job)
      : job_(job), block_(job.given, RowsBy::target) {}

  void run(const RowBlock& block, const Results& results) override {
    const std::int64_t heads = job_.given.heads;
    block_.score(block, weights_.data());
    block_.normalize(job_.statistics, weights_.data(), scratch_.data());
    dot_with_gradients(block);
    block_.apply_dropout(terms_.data());
    const auto negative_slope = static_cast<T>(job_.given.negative_slope);
    T* grad_scores = job_.grad_scores + block.first_edge * heads;
    T* shares = job_.shares + block.first_edge * heads;
    const std::int64_t count = block_.size();
    for (std::int64_t i = 0; i < count; ++i) terms_[i] *= weights_[i];
    for (std::int64_t i = 0; i < count; ++i) {
      const T slope = block_.arguments()[i] > 0 ? 1 : negative_slope;
      grad_scores[i] = terms_[i] * slope;
      shares[i] = weights_[i] * slope;
    }
    totals_(block.runs, terms_.data(), heads, results.get<T>(0));
    if (!job_.out.value) return;
    block_.apply_dropout(weights_.data());
    place_rows(block, weights_.data(), job_.weights);
  }

 private:
  void dot_with_gradients(const RowBlock& block) {
    const auto [heads, width] = cpu::Heads{job_.given.heads, job_.grad.width};
    for (std::int64_t head = 0; head < heads; ++head) {
      const cpu::Rows<T> grad = {static_cast<const T*>(job_.grad.at(head * job_.grad.rows)), width,
                                 block.near};
      block_.kernels.scores(
          {{1, width}, block.edges, {block_.values(), grad}, scratch_.data(), partials_.data()});
      for (std::int64_t i = 0; i < block.edges; ++i) terms_[i * heads + head] = scratch_[i];
    }
  }

  const SharedBackward<T>& job_;
  AttentionBlock<T> block_;
  AlignedVector<T> weights_ = block_.per_head();
  AlignedVector<T> terms_ = block_.per_head();
  AlignedVector<T> scratch_ = block_.per_head();
  AlignedVector<T> partials_ = AlignedVector<T>(cpu::kMaxLanes * cpu::kMaxLanes);
  RunTotals<T> totals_;
};

template <typename T>
class SharedQueryPass final : public RowPass {
 public:
  explicit SharedQueryPass(const SharedBackward<T>& job) : job_(job) {}

  void run(const RowBlock& block, const Results& results) override {
    const std::int64_t heads = job_.given.heads;
    T* grad_scores = job_.grad_scores + block.first_edge * heads;
    T* shares = job_.shares + block.first_edge * heads;
    cpu::block_kernels<T>().scale_rows(
        heads, block.edges, {static_cast<const T*>(job_.means.data), heads, block.near}, shares);
    std::transform(grad_scores, grad_scores + block.edges * heads, shares, grad_scores,
                   std::minus());
    totals_(block.runs, grad_scores, heads, results.get<T>(0));
    if (job_.out.edge) place_rows(block, grad_scores, *job_.out.edge);
  }

 private:
  const SharedBackward<T>& job_;
  RunTotals<T> totals_;
};

/// By source. Each head of each edge is an item, whose row is that head's gradient at the target.
template <typename T>
class SharedValuePass final : public RowPass {
 public:
  explicit SharedValuePass(const SharedBackward<T>& job) : job_(job) {}

  void run(const RowBlock& block, const Results& results) override {
    const std::int64_t heads = job_.given.heads;
    const std::int64_t known = block.edges + ceil_div(cpu::kMaxLookahead, heads);
    for (std::int64_t edge = 0; edge < known; ++edge) {
      for (std::int64_t head = 0; head < heads; ++head) {
        rows_[edge * heads + head] = head * job_.grad.rows + block.far[edge];
      }
    }
    for (std::int64_t run = 0; run <= block.runs.count; ++run) {
      offsets_[run] = block.runs.offsets[run] * heads;
    }
    const cpu::BlockKernels<T>& kernels = cpu::block_kernels<T>();
    kernels.combine(cpu::PairOp::first, heads, block.edges,
                    {{static_cast<const T*>(job_.weights.data), heads, block.ids}},
                    weights_.data());
    kernels.sums({{1, job_.grad.width},
                  {block.runs.count, offsets_.data(), block.runs.out_rows},
                  weights_.data(),
                  {rows_of<T>(job_.grad, rows_.data())},
                  results.get<T>(0)});
  }

 private:
  const SharedBackward<T>& job_;
  std::int64_t most_items_ = (kMaxRowBlockEdges + cpu::kMaxLookahead) * job_.given.heads;
  std::vector<std::int64_t> rows_ = std::vector<std::int64_t>(most_items_);
  std::array<std::int64_t, kMaxRowBlockEdges + 1> offsets_ = {};
  AlignedVector<T> weights_ = AlignedVector<T>(most_items_);
};

template <typename T>
void run_shared_backward(const Graph& graph, const PartialAttention& given,
                         const Input& normalizers, const Input& grad,
                         const SharedAttentionGradients& out, Executor& executor) {
  const std::int64_t heads = given.heads;
  const std::int64_t edges = graph.num_edges();
  const Buffer<T> statistics = inverted_normalizers<T>(normalizers, executor);
  const Buffer<T> grad_scores(edges * heads);
  const Buffer<T> shares(edges * heads);
  const Buffer<T> means(grad.rows * heads);
  const Buffer<T> weights(out.value ? edges * heads : 0);
  const SharedBackward<T> job = {given,
                                 grad,
                                 {statistics.data(), grad.rows, 2 * heads},
                                 out,
                                 grad_scores.data(),
                                 shares.data(),
                                 {means.data(), grad.rows, heads},
                                 {weights.data(), edges, heads}};
  const std::int64_t row_bytes = given.value.row_bytes();
  const bool needs_ids = needs_edge_ids(given) || out.value;
  for_each_row_block(graph, {{job.means}, row_bytes, needs_ids, passes_of<SharedTermsPass<T>>(job)},
                     executor);
  for_each_row_block(graph,
                     {{out.query},
                      out.query.row_bytes(),
                      out.edge.has_value(),
                      passes_of<SharedQueryPass<T>>(job)},
                     executor);
  scatter({grad_scores.data(), edges, heads}, graph.sorted_sources(executor), Reduce::sum, out.key,
          {}, executor);
  if (!out.value) return;
  for_each_row_block(graph.reversed(),
                     {{*out.value}, heads * row_bytes, true, passes_of<SharedValuePass<T>>(job)},
                     executor);
}

}  // namespace

void shared_attention(const Graph& graph, const PartialAttention& attention, Output out,
                      Output normalizers, Executor& executor) {
  check_shared(graph, attention, out, normalizers);
  with_float(kSharedOp, out.dtype, [&]<typename T>(T) {
    for_each_row_block(graph,
                       {{out, normalizers},
                        attention.value.row_bytes(),
                        needs_edge_ids(attention),
                        passes_of<SharedAggregate<T>>(attention)},
                       executor);
  });
}

void shared_attention_backward(const Graph& graph, const PartialAttention& attention,
                               Input normalizers, Input grad,
                               const SharedAttentionGradients& gradients, Executor& executor) {
  check_shared(graph, attention, grad, normalizers);
  const auto& [query, key, value] = std::tie(attention.query, attention.key, attention.value);
  check_array(kSharedOp, "the query's gradient", gradients.query, like(query, query.rows));
  check_array(kSharedOp, "the key's gradient", gradients.key, like(key, key.rows));
  check_array(kSharedOp, "the value's gradient", gradients.value, like(value, value.rows));
  check_edge_gradients(kSharedOp, attention.edge, {gradients.edge});
  with_float(kSharedOp, grad.dtype, [&]<typename T>(T) {
    run_shared_backward<T>(graph, attention, normalizers, grad, gradients, executor);
  });
}

}  // namespace edgewise
