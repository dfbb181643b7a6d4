// The kernels that track winners take no weights. So each block of messages is weighted in scratch
// memory, and then reduced as a segment's rows are. The rows are read as they come, with no plan.
#include "edgewise/spmm.h"
#include "graph/index_scan.h"
#include "ops/accumulators.h"
#include "ops/checks.h"
#include "ops/row_reduction.h"

namespace edgewise {
namespace {

/// Edge e carries x[sources[e]] * weights[e], as x's dtype would hold it.
class RoundedMessages final : public MessageSource {
 public:
  /// `weights` are in the accumulator's dtype, or null for ones.
  RoundedMessages(Input x, Indices sources, const void* weights)
      : x_(x), sources_(sources), weights_(weights) {}

  Traits traits() const override {
    return {.dtype = rounds() ? x_.dtype : accumulator_of(x_.dtype), .is_consecutive = true};
  }

  Messages load(const MessageBlock& block, Scratch& scratch) const override {
    const std::int64_t count = block.end - block.begin;
    const std::int64_t size = count * block.width;
    const std::int64_t bytes = size * size_of(accumulator_of(x_.dtype));
    char* values = static_cast<char*>(scratch.values(rounds() ? 2 * bytes : bytes));
    if (count == 0) return {values, block.width, consecutive_sources()};
    std::int64_t* rows = scratch.rows(0);
    stage_rows(sources_, block.begin, block.end, rows);
    const void* x = x_.at(0, block.column);
    cpu::kernels_for(x_.dtype).pairwise(
        cpu::PairOp::first, {count, rows, rows, x, x, x_.width, block.width, values, block.width});
    if (weights_ != nullptr) apply_weights(block, values);
    if (rounds()) round_into(x_.dtype, values, size, values + bytes);
    return {rounds() ? values + bytes : values, block.width, consecutive_sources()};
  }

 private:
  bool rounds() const { return weights_ != nullptr && is_half(x_.dtype); }

  void apply_weights(const MessageBlock& block, void* values) const {
    with_accumulator(x_.dtype, [&]<typename A>(A) {
      A* row = static_cast<A*>(values);
      for (std::int64_t edge = block.begin; edge < block.end; ++edge, row += block.width) {
        const A weight = static_cast<const A*>(weights_)[edge];
        for (int column = 0; column < block.width; ++column) row[column] *= weight;
      }
    });
  }

  Input x_;
  Indices sources_;
  const void* weights_;
};

}  // namespace

void spmm_arg(const Pattern& edges, Input x, std::optional<Input> weight, Reduce reduce, Output out,
              std::int64_t* arg, Executor& executor) {
  constexpr std::string_view kOp = "spmm_arg";
  require(reduce == Reduce::min || reduce == Reduce::max, kOp, ": reduce must be min or max");
  check_ptr(kOp, edges.offsets, edges.size(), executor);
  check_bounds(kOp, "columns", edges.columns, edges.num_columns, executor);
  check_node_rows(kOp, "x", x, "source", edges.num_columns);
  check_array(kOp, "weight", weight, {x.dtype, edges.size(), 1});
  check_array(kOp, "out", out, like(x, edges.num_rows()));
  require(arg != nullptr || out.size() == 0, kOp, ": arg has no data");

  Storage storage;
  const void* weights = weight ? widened(*weight, storage, executor).data : nullptr;
  reduce_rows({.offsets = edges.offsets,
               .reduce = reduce,
               .out = out,
               .winners = {.data = arg, .none = edges.size()}},
              RoundedMessages(x, edges.columns, weights), executor);
}

}  // namespace edgewise
