// What the forward and backward passes of attention share: the operands and scores of one block.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "edgewise/partial_attention.h"
#include "ops/edge_rows.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

namespace edgewise {

inline void check_dropout(std::string_view op, const Graph& graph, const PartialAttention& given) {
  require(given.dropout >= 0 && given.dropout <= 1, op, ": dropout is ", given.dropout,
          ", but it must lie in [0, 1]");
  require(given.edge_ids.empty() || std::ssize(given.edge_ids) == graph.num_edges(), op,
          ": edge_ids must have an entry for each edge");
}

/// Checks all that both passes are given.
template <typename Array>
void check_attention(const Graph& graph, const PartialAttention& given,
                     const AttentionResult<Array>& result) {
  constexpr std::string_view kOp = "attention";
  const auto& [query, key, value] = std::tie(given.query, given.key, given.value);
  check_full_precision(kOp, value.dtype);
  check_node_rows(kOp, "value", value, "source", graph.num_sources());
  check_node_rows(kOp, "key", key, "source", graph.num_sources());
  check_node_rows(kOp, "query", query, "target", graph.num_targets());
  require(given.heads > 0 && head_width_of(kOp, value.width, given.heads) > 0 &&
              head_width_of(kOp, key.width, given.heads) > 0,
          "attention: there must be at least one head, of at least one column");
  const std::int64_t key_width = given.score == Score::gat ? given.heads : key.width;
  check_array(kOp, "key", key, {value.dtype, key.rows, key_width});
  check_array(kOp, "query", query, like(key, query.rows));
  if (given.edge) {
    check_edge_features(kOp, graph, *given.edge, value.dtype, key_width);
    require(given.score != Score::gat || !given.edge->projection,
            "attention: gat takes no projection");
    require(given.score != Score::dot || key.width == value.width,
            "attention: with edge features, keys and values must be equally wide");
  }
  require(given.vector.has_value() == (given.score == Score::gatv2),
          "attention: gatv2 needs a vector, and no other score takes one");
  check_array(kOp, "vector", given.vector, like(key, 1));
  check_dropout(kOp, graph, given);
  check_array(kOp, "out", result.out, like(value, query.rows));
  check_array(kOp, "normalizers", result.normalizers, {value.dtype, query.rows, 2 * given.heads});
  check_array(kOp, "weights", result.weights, {value.dtype, graph.num_edges(), given.heads});
}

inline bool needs_edge_ids(const PartialAttention& given) {
  return given.edge || given.dropout > 0;
}

/// Which end of the edges a pass has a row for.
enum class RowsBy : std::uint8_t { target, source };

template <typename T>
class AttentionBlock {
 public:
  /// A value for each head of each edge.
  using PerHead = AlignedVector<T>;

  AttentionBlock(const PartialAttention& given, RowsBy rows_by)
      : given_(given),
        by_source_(rows_by == RowsBy::source),
        max_edges_(block_edges(given.value.row_bytes())),
        partials_(cpu::kMaxLanes * cpu::kMaxLanes * given.heads),
        arguments_(per_head()),
        kept_(given.dropout > 0 ? per_head() : PerHead()) {
    if (!given.edge) return;
    edge_rows_.emplace(*given.edge, max_edges_);
    keys_with_edges_ = per_column();
    if (given.score == Score::dot) values_with_edges_ = per_column();
  }

  PerHead per_head() const {
    return PerHead((max_edges_ + cpu::kMaxLanes) * given_.heads + cpu::kSoftmaxPadding);
  }
  AlignedVector<T> per_column() const { return AlignedVector<T>(max_edges_ * given_.key.width); }

  /// Uses a copy of the queries, in the columns of `table` from `column` on.
  void read_queries_at(const Input& table, std::int64_t column) {
    queries_ = {table.at(0, column), table.dtype, table.rows, table.width};
  }

  void move_to(const RowBlock& block) {
    block_ = &block;
    load_operands();
  }

  /// Moves on to `block`, and writes its scores.
  void score(const RowBlock& block, T* scores) {
    move_to(block);
    if (given_.dropout > 0) draw_dropout();
    const auto slope = static_cast<T>(given_.negative_slope);
    const std::int64_t count = size();
    if (given_.score == Score::gat) {
      const T* sums = arguments_.data();
      kernels.combine(cpu::PairOp::add, given_.heads, block.edges, keys_and_queries(),
                      arguments_.data());
      for (std::int64_t i = 0; i < count; ++i) scores[i] = sums[i] * (sums[i] > 0 ? 1 : slope);
      return;
    }
    kernels.scores(
        {key_heads(), block.edges, keys_and_queries(), scores, partials_.data(), vector(), slope});
    if (given_.score == Score::dot) {
      const auto scale = static_cast<T>(given_.scale);
      for (std::int64_t i = 0; i < count; ++i) scores[i] *= scale;
    }
  }

  /// Turns scores into weights, given each target's peak and then its inverse total.
  void normalize(const Input& statistics, T* scores, T* scratch) const {
    const std::int64_t heads = given_.heads;
    cpu::Rows<T> rows = target_rows(statistics);
    kernels.combine(cpu::PairOp::sub, heads, block_->edges, {rows, block_rows(scores, heads)},
                    scratch);
    kernels.exp(scratch, size(), scores);
    rows.data += heads;
    kernels.scale_rows(heads, block_->edges, rows, scores);
  }

  void apply_dropout(T* values) const {
    if (given_.dropout == 0) return;
    std::transform(values, values + size(), kept_.data(), values, std::multiplies());
  }

  /// out[edge, head] = grad[target] . value
  void dot_values(const Input& grad, T* out) {
    kernels.scores(
        {value_heads(), block_->edges, paired(values_, target_rows(grad)), out, partials_.data()});
  }

  std::int64_t size() const { return block_->edges * given_.heads; }
  cpu::Heads key_heads() const { return {given_.heads, given_.key.width / given_.heads}; }
  cpu::Heads value_heads() const { return {given_.heads, given_.value.width / given_.heads}; }
  const T* vector() const { return given_.vector ? data_of<T>(*given_.vector) : nullptr; }
  /// For `gat`, what leaky_relu was applied to.
  const T* arguments() const { return arguments_.data(); }
  const cpu::Rows<T>& values() const { return values_; }
  cpu::RowPairs<T> keys_and_queries() const { return paired(keys_, target_rows(queries_)); }
  cpu::Rows<T> target_rows(const Input& array) const {
    return rows_of<T>(array, by_source_ ? block_->far : block_->near);
  }
  EdgeRows<T>& edge_rows() { return *edge_rows_; }

  const cpu::BlockKernels<T>& kernels = cpu::block_kernels<T>();

 private:
  cpu::RowPairs<T> paired(const cpu::Rows<T>& of_source, const cpu::Rows<T>& of_target) const {
    if (by_source_) return {of_target, of_source};
    return {of_source, of_target};
  }

  void load_operands() {
    const std::int64_t* sources = by_source_ ? block_->near : block_->far;
    keys_ = rows_of<T>(given_.key, sources);
    values_ = rows_of<T>(given_.value, sources);
    if (!edge_rows_) return;
    const cpu::Rows<T> edges = edge_rows_->load(*block_);
    const auto with_edges = [&](const cpu::Rows<T>& rows, AlignedVector<T>& sums) {
      kernels.combine(
          cpu::PairOp::add, rows.stride, block_->edges,
          given_.edge->projection ? cpu::RowPairs<T>{rows, edges} : cpu::RowPairs<T>{edges, rows},
          sums.data());
      return block_rows(sums.data(), rows.stride);
    };
    keys_ = with_edges(keys_, keys_with_edges_);
    if (given_.score == Score::dot) values_ = with_edges(values_, values_with_edges_);
  }

  void draw_dropout() {
    const auto threshold = static_cast<std::uint64_t>(std::ldexp(given_.dropout, 32));
    const std::array<T, 2> factors = {
        0, static_cast<T>(1 / (1 - std::min(given_.dropout, 1 - 1e-16)))};
    const std::uint64_t seed = given_.seed;
    const std::int64_t heads = given_.heads;
    for (std::int64_t edge = 0; edge < block_->edges; ++edge) {
      const std::int64_t place = block_->ids[edge];
      const std::uint64_t id = given_.edge_ids.empty() ? place : given_.edge_ids[place];
      for (std::int64_t head = 0; head < heads; ++head) {
        const std::uint64_t draw = random_bits(seed, id * heads + head) >> 32;
        kept_[edge * heads + head] = factors[draw >= threshold ? 1 : 0];
      }
    }
  }

  const PartialAttention& given_;
  Input queries_ = given_.query;
  bool by_source_;
  std::int64_t max_edges_;
  const RowBlock* block_ = nullptr;
  AlignedVector<T> partials_;
  PerHead arguments_;
  PerHead kept_;
  std::optional<EdgeRows<T>> edge_rows_;
  AlignedVector<T> keys_with_edges_;
  AlignedVector<T> values_with_edges_;
  cpu::Rows<T> keys_;
  cpu::Rows<T> values_;
};

/// Copies a row of normalizers as its peaks and the inverses of its totals.
template <typename T>
void invert_normalizers(const T* normalizers, std::int64_t heads, T* out) {
  for (std::int64_t head = 0; head < heads; ++head) {
    const T total = normalizers[heads + head];
    out[head] = normalizers[head];
    out[heads + head] = total == 0 ? 0 : 1 / total;
  }
}

template <typename T, typename Array>
Buffer<T> inverted_normalizers(const Array& normalizers, Executor& executor) {
  const std::int64_t width = normalizers.width;
  Buffer<T> inverted(normalizers.size());
  parallel_each(executor, normalizers.rows, grain_for(4 * width), [&](std::int64_t row) {
    invert_normalizers(static_cast<const T*>(normalizers.at(row)), width / 2,
                       &inverted[row * width]);
  });
  return inverted;
}

/// One head's results for a piece of a row.
template <typename T>
struct HeadResult {
  T* peak;  // within a row of normalizers
  T* out;
};

template <typename T>
void merge_head(HeadResult<T> into, HeadResult<T> more, cpu::Heads heads) {
  const T peak = std::max(*into.peak, *more.peak);
  const T mass = into.peak[heads.count] * std::exp(*into.peak - peak);
  const T more_mass = more.peak[heads.count] * std::exp(*more.peak - peak);
  const T total = mass + more_mass;
  *into.peak = peak;
  into.peak[heads.count] = total;
  const T share = total == 0 ? 0 : more_mass / total;
  const T kept = total == 0 ? 0 : mass / total;
  for (std::int64_t i = 0; i < heads.width; ++i) {
    into.out[i] = into.out[i] * kept + more.out[i] * share;
  }
}

}  // namespace edgewise
