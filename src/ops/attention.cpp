// A block's scores, softmax and weighted sum follow one another while it is in the cache. The
// pieces of a long row are each normalised on their own, and merged by their totals: the online
// softmax.
#include "edgewise/attention.h"

#include "ops/attention_block.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::size_t kOut = 0;
constexpr std::size_t kNormalizers = 1;

template <typename T>
class Aggregate final : public RowPass {
 public:
  explicit Aggregate(const PartialAttention& given) : block_(given, RowsBy::target) {}

  void run(const RowBlock& block, const Results& results) override {
    const cpu::Heads heads = block_.value_heads();
    block_.score(block, weights_.data());
    block_.kernels.softmax({heads.count, block.runs, weights_.data(), weights_.data(),
                            scratch_.data(), results.get<T>(kNormalizers)});
    block_.apply_dropout(weights_.data());
    block_.kernels.sums(
        {heads, block.runs, weights_.data(), {block_.values()}, results.get<T>(kOut)});
  }

  void merge(const Merge& parts) override {
    const cpu::Heads heads = block_.value_heads();
    for (std::int64_t head = 0; head < heads.count; ++head) {
      const auto head_of = [&](const Results& results) -> HeadResult<T> {
        return {results.get<T>(kNormalizers) + head, results.get<T>(kOut) + head * heads.width};
      };
      merge_head(head_of(parts.results), head_of(parts.more), heads);
    }
  }

 private:
  AttentionBlock<T> block_;
  AlignedVector<T> weights_ = block_.per_head();
  AlignedVector<T> scratch_ = block_.per_head();
};

/// A second pass, since a long row's weights are known only once it has been merged.
template <typename T>
class ReportWeights final : public RowPass {
 public:
  ReportWeights(const PartialAttention& given, const Input& statistics, const Output& out)
      : given_(given), statistics_(statistics), out_(out), block_(given, RowsBy::target) {}

  void run(const RowBlock& block, const Results&) override {
    block_.score(block, weights_.data());
    block_.normalize(statistics_, weights_.data(), scratch_.data());
    if (!given_.reports_weights_before_dropout) block_.apply_dropout(weights_.data());
    place_rows(block, weights_.data(), out_);
  }

 private:
  const PartialAttention& given_;
  Input statistics_;
  Output out_;
  AttentionBlock<T> block_;
  AlignedVector<T> weights_ = block_.per_head();
  AlignedVector<T> scratch_ = block_.per_head();
};

template <typename T>
void report_weights(const Graph& graph, const PartialAttention& given,
                    const AttentionResult<Output>& result, Executor& executor) {
  const Buffer<T> statistics = inverted_normalizers<T>(result.normalizers, executor);
  const Input table(statistics.data(), graph.num_targets(), 2 * given.heads);
  for_each_row_block(graph,
                     {{},
                      given.value.row_bytes(),
                      true,
                      passes_of<ReportWeights<T>>(given, table, *result.weights)},
                     executor);
}

}  // namespace

void partial_attention(const Graph& graph, const PartialAttention& attention,
                       const AttentionResult<Output>& result, Executor& executor) {
  check_attention(graph, attention, result);
  with_float("attention", attention.value.dtype, [&]<typename T>(T) {
    for_each_row_block(graph,
                       {{result.out, result.normalizers},
                        attention.value.row_bytes(),
                        needs_edge_ids(attention),
                        passes_of<Aggregate<T>>(attention)},
                       executor);
    if (result.weights) report_weights<T>(graph, attention, result, executor);
  });
}

void attention(const Graph& graph, const Attention& attention,
               const AttentionResult<Output>& result, Executor& executor) {
  partial_attention(graph, {attention}, result, executor);
}

}  // namespace edgewise
