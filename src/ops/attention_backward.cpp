// With p the weights and d their gradient, a score's gradient is p * (d - mean), where a target's
// mean of d under p is just grad . out. So every edge can be recomputed on its own, in any order.
// One pass by source does that, and sums the gradients of keys and values. It hands the gradient of
// each score on to a light pass by target, which sums those of the queries.
#include "edgewise/attention.h"
#include "edgewise/reduce.h"
#include "ops/attention_block.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

template <typename T>
struct Backward {
  const PartialAttention& given;
  Input grad;
  std::optional<Input> grad_weights;
  /// For each target: its peaks, its inverse totals, its means, and for `gat` its query.
  Input statistics;
  const AttentionGradients& out;
  /// [edges, heads], in the caller's order or else that of the pass by source.
  Output grad_scores;
  bool keeps_edge_order;
  TaskSums<T>& grad_projection;
  TaskSums<T>& grad_vector;
};

/// Sums, over each run, the gradient of the near one of key and query.
template <typename T>
void sum_score_gradients(const PartialAttention& given, const AttentionBlock<T>& block,
                         const cpu::Runs& runs, const T* grad_scores, T* out) {
  block.kernels.sums({block.key_heads(), runs, grad_scores, block.keys_and_queries(), out,
                      given.score == Score::gatv2 ? cpu::Term::slope : cpu::Term::far,
                      static_cast<T>(given.negative_slope), block.vector()});
}

template <typename T>
class QueryPass final : public RowPass {
 public:
  explicit QueryPass(const Backward<T>& job) : job_(job), block_(job.given, RowsBy::target) {}

  void run(const RowBlock& block, const Results& results) override {
    const std::int64_t heads = job_.given.heads;
    block_.move_to(block);
    block_.kernels.combine(cpu::PairOp::first, heads, block.edges,
                           {{static_cast<const T*>(job_.grad_scores.data), heads, block.ids}},
                           grad_scores_.data());
    sum_score_gradients(job_.given, block_, block.runs, grad_scores_.data(), results.get<T>(0));
  }

 private:
  const Backward<T>& job_;
  AttentionBlock<T> block_;
  AlignedVector<T> grad_scores_ = block_.per_head();
};

template <typename T>
class SourcePass final : public RowPass {
 public:
  explicit SourcePass(const Backward<T>& job) : job_(job), block_(job.given, RowsBy::source) {
    if (job.given.score == Score::gat) block_.read_queries_at(job.statistics, 3 * job.given.heads);
  }

  void run(const RowBlock& block, const Results& results) override {
    constexpr std::size_t kKey = 0;
    constexpr std::size_t kValue = 1;
    recompute(block);
    sum_value_gradients(block.runs, results.get<T>(kValue));
    hand_on_score_gradients(block);
    if (job_.given.score == Score::gat) {
      const std::int64_t heads = job_.given.heads;
      block_.kernels.sums({{1, heads},
                           block.runs,
                           ones_.data(),
                           {block_rows(grad_scores_.data(), heads)},
                           results.get<T>(kKey)});
      return;
    }
    sum_score_gradients(job_.given, block_, block.runs, grad_scores_.data(), results.get<T>(kKey));
    if (job_.given.vector) add_vector_gradient(block);
    if (job_.out.edge.values || job_.out.edge.projection) store_edge_gradients(block);
  }

 private:
  /// Fills `weights_`, after dropout, and `grad_scores_`, through any leaky_relu or scale at the
  /// end.
  void recompute(const RowBlock& block) {
    const PartialAttention& given = job_.given;
    T* weights = weights_.data();
    T* grad_scores = grad_scores_.data();
    T* grad_weights = scratch_.data();
    block_.score(block, weights);
    block_.normalize(job_.statistics, weights, scratch_.data());
    block_.dot_values(job_.grad, grad_weights);
    if (given.reports_weights_before_dropout) block_.apply_dropout(grad_weights);
    if (job_.grad_weights) {
      block_.kernels.combine(
          cpu::PairOp::add, given.heads, block.edges,
          {rows_of<T>(*job_.grad_weights, block.ids), block_rows(grad_weights, given.heads)},
          grad_scores);
      std::copy_n(grad_scores, block_.size(), grad_weights);
    }
    if (!given.reports_weights_before_dropout) block_.apply_dropout(grad_weights);

    cpu::Rows<T> means = block_.target_rows(job_.statistics);
    means.data += 2 * given.heads;
    block_.kernels.combine(cpu::PairOp::sub, given.heads, block.edges,
                           {means, block_rows(grad_weights, given.heads)}, grad_scores);
    const std::int64_t count = block_.size();
    if (given.score == Score::gat) {
      const T* arguments = block_.arguments();
      const T slope = negative_slope();
      for (std::int64_t i = 0; i < count; ++i) {
        grad_scores[i] *= weights[i] * (arguments[i] > 0 ? 1 : slope);
      }
    } else {
      const auto scale = static_cast<T>(given.score == Score::dot ? given.scale : 1);
      for (std::int64_t i = 0; i < count; ++i) grad_scores[i] *= weights[i] * scale;
    }
    block_.apply_dropout(weights);
  }

  T negative_slope() const { return static_cast<T>(job_.given.negative_slope); }

  void sum_value_gradients(const cpu::Runs& runs, T* out) const {
    block_.kernels.sums(
        {block_.value_heads(), runs, weights_.data(), {block_.target_rows(job_.grad)}, out});
  }

  void hand_on_score_gradients(const RowBlock& block) {
    if (job_.keeps_edge_order) {
      place_rows(block, grad_scores_.data(), job_.grad_scores);
    } else {
      std::copy_n(grad_scores_.data(), block_.size(),
                  static_cast<T*>(job_.grad_scores.at(block.first_edge)));
    }
  }

  void add_vector_gradient(const RowBlock& block) {
    const std::array<std::int64_t, 2> all_edges = {0, block.edges};
    key_terms_.resize(std::max<std::size_t>(key_terms_.size(), job_.given.key.width));
    block_.kernels.sums({block_.key_heads(),
                         {1, all_edges.data(), block_positions()},
                         grad_scores_.data(),
                         block_.keys_and_queries(),
                         key_terms_.data(),
                         cpu::Term::leaky_relu,
                         negative_slope()});
    job_.grad_vector.add(block.task, key_terms_.data());
  }

  void store_edge_gradients(const RowBlock& block) {
    const cpu::Runs each_edge = {block.edges, block_positions(), block_positions()};
    const std::size_t size = block.edges * job_.given.key.width;
    key_terms_.resize(std::max(key_terms_.size(), size));
    sum_score_gradients(job_.given, block_, each_edge, grad_scores_.data(), key_terms_.data());
    if (job_.given.score == Score::dot) {
      value_terms_.resize(std::max(value_terms_.size(), size));
      sum_value_gradients(each_edge, value_terms_.data());
      std::transform(key_terms_.data(), key_terms_.data() + size, value_terms_.data(),
                     key_terms_.data(), std::plus());
    }
    block_.edge_rows().store_gradients(block, key_terms_.data(), job_.out.edge.values,
                                       job_.grad_projection);
  }

  const Backward<T>& job_;
  AttentionBlock<T> block_;
  AlignedVector<T> weights_ = block_.per_head();
  AlignedVector<T> grad_scores_ = block_.per_head();
  AlignedVector<T> scratch_ = block_.per_head();
  AlignedVector<T> ones_ = AlignedVector<T>(kMaxRowBlockEdges, 1);
  AlignedVector<T> key_terms_;
  AlignedVector<T> value_terms_;
};

/// What the reported weights' own gradient adds to each target's means.
template <typename T>
Buffer<T> weight_means(const Graph& graph, const Input& weights, const Input& grad_weights,
                       Executor& executor) {
  const Buffer<T> products(weights.size());
  parallel_for(executor, weights.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    std::transform(data_of<T>(weights) + begin, data_of<T>(weights) + end,
                   data_of<T>(grad_weights) + begin, &products[begin], std::multiplies());
  });
  Buffer<T> means(graph.num_targets() * weights.width);
  scatter({products.data(), weights.rows, weights.width}, graph.targets(), Reduce::sum,
          {means.data(), graph.num_targets(), weights.width}, {}, executor);
  return means;
}

/// Side by side, so that an edge finds them all with one cache miss. Blocks of targets that no edge
/// leads into are left unwritten.
template <typename T>
Buffer<T> target_statistics(const Graph& graph, const PartialAttention& given,
                            const AttentionResult<Input>& result, const Input& grad,
                            const Buffer<T>& extra_means, std::int64_t width, Executor& executor) {
  const std::int64_t heads = given.heads;
  const T* queries = given.score == Score::gat ? data_of<T>(given.query) : nullptr;
  Buffer<T> statistics(grad.rows * width);
  const std::span<const std::int64_t> offsets = graph.offsets(executor);
  const std::int64_t blocks = ceil_div(grad.rows, kMaxRowBlockEdges);
  parallel_for(executor, blocks, 2, [&](std::int64_t block, std::int64_t end) {
    AlignedVector<T> means((kMaxRowBlockEdges + cpu::kMaxLanes) * heads);
    AlignedVector<T> partials(cpu::kMaxLanes * cpu::kMaxLanes * heads);
    for (; block < end; ++block) {
      const std::int64_t first = block * kMaxRowBlockEdges;
      const std::int64_t count = std::min(kMaxRowBlockEdges, grad.rows - first);
      if (offsets[first] == offsets[first + count]) continue;
      const auto rows_from = [&](const Input& array) {
        return block_rows(static_cast<const T*>(array.at(first)), array.width);
      };
      cpu::block_kernels<T>().scores({{heads, grad.width / heads},
                                      count,
                                      {rows_from(result.out), rows_from(grad)},
                                      means.data(),
                                      partials.data()});
      for (std::int64_t i = 0; i < count * heads && extra_means.size() > 0; ++i) {
        means[i] += extra_means[first * heads + i];
      }
      for (std::int64_t i = 0; i < count; ++i) {
        T* row = &statistics[(first + i) * width];
        invert_normalizers(static_cast<const T*>(result.normalizers.at(first + i)), heads, row);
        for (std::int64_t head = 0; head < heads; ++head) {
          row[2 * heads + head] = means[i * heads + head];
          if (queries) row[3 * heads + head] = queries[(first + i) * heads + head];
        }
      }
    }
  });
  return statistics;
}

template <typename T>
void run_backward(const Graph& graph, const PartialAttention& given,
                  const AttentionResult<Input>& result, const Input& grad,
                  const std::optional<Input>& grad_weights, const AttentionGradients& out,
                  Executor& executor) {
  const bool is_gat = given.score == Score::gat;
  const std::int64_t width = 4 * given.heads;
  const Buffer<T> statistics = target_statistics<T>(
      graph, given, result, grad,
      grad_weights ? weight_means<T>(graph, *result.weights, *grad_weights, executor) : Buffer<T>(),
      width, executor);
  // A score of gat is a plain sum, whose gradient is also the edge's, and adds up to the query's.
  const bool fills_edge_gradient = is_gat && out.edge.values;
  const Buffer<T> own_scores(fills_edge_gradient ? 0 : graph.num_edges() * given.heads);
  const Graph reversed = graph.reversed();
  TaskSums<T> grad_projection(count_tasks(reversed), out.edge.projection);
  TaskSums<T> grad_vector(count_tasks(reversed), out.vector);
  const Backward<T> job = {given,
                           grad,
                           grad_weights,
                           {statistics.data(), grad.rows, width},
                           out,
                           fills_edge_gradient
                               ? *out.edge.values
                               : Output(own_scores.data(), graph.num_edges(), given.heads),
                           !is_gat || fills_edge_gradient,
                           grad_projection,
                           grad_vector};

  const std::int64_t row_bytes = given.value.row_bytes();
  const bool needs_ids = needs_edge_ids(given) || grad_weights || job.keeps_edge_order;
  for_each_row_block(reversed,
                     {{out.key, out.value}, row_bytes, needs_ids, passes_of<SourcePass<T>>(job)},
                     executor);
  grad_projection.write();
  grad_vector.write();
  if (is_gat) {
    const Indices targets =
        job.keeps_edge_order ? graph.targets() : reversed.sorted_sources(executor);
    scatter({job.grad_scores.data, grad.dtype, graph.num_edges(), given.heads}, targets,
            Reduce::sum, out.query, {}, executor);
  } else {
    for_each_row_block(graph, {{out.query}, row_bytes, needs_ids, passes_of<QueryPass<T>>(job)},
                       executor);
  }
}

}  // namespace

void partial_attention_backward(const Graph& graph, const PartialAttention& attention,
                                const AttentionResult<Input>& result, Input grad,
                                std::optional<Input> grad_weights,
                                const AttentionGradients& gradients, Executor& executor) {
  constexpr std::string_view kOp = "attention_backward";
  check_attention(graph, attention, result);
  check_array(kOp, "grad", grad, like(result.out, result.out.rows));
  require(!grad_weights || result.weights, kOp, ": grad_weights needs the weights");
  check_array(kOp, "grad_weights", grad_weights, {grad.dtype, graph.num_edges(), attention.heads});
  check_array(kOp, "the query's gradient", gradients.query, like(attention.query, grad.rows));
  check_array(kOp, "the key's gradient", gradients.key, like(attention.key, attention.key.rows));
  check_array(kOp, "the value's gradient", gradients.value, like(grad, attention.value.rows));
  check_edge_gradients(kOp, attention.edge, gradients.edge);
  require(gradients.vector.has_value() == attention.vector.has_value(), kOp,
          ": the vector's gradient goes with the vector");
  check_array(kOp, "the vector's gradient", gradients.vector, like(attention.key, 1));
  with_float(kOp, grad.dtype, [&]<typename T>(T) {
    run_backward<T>(graph, attention, result, grad, grad_weights, gradients, executor);
  });
}

void attention_backward(const Graph& graph, const Attention& attention,
                        const AttentionResult<Input>& result, Input grad,
                        std::optional<Input> grad_weights, const AttentionGradients& gradients,
                        Executor& executor) {
  partial_attention_backward(graph, {attention}, result, grad, grad_weights, gradients, executor);
}

}  // namespace edgewise
