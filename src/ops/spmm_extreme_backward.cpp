#include <cstring>
#include <numeric>

#include "edgewise/spmm.h"
#include "ops/accumulators.h"
#include "ops/checks.h"
#include "ops/edge_weights.h"
#include "ops/row_reduction.h"
#include "ops/winners.h"

namespace edgewise {
namespace {

template <typename A>
void weight_gradient(const WinnerMessages& winners, Indices edge_ids, std::int64_t head_width,
                     const Output& grad_weight, Executor& executor) {
  constexpr std::int64_t kBlockEdges = 256;
  constexpr std::int64_t kBlockColumns = 64;
  const std::int64_t width = head_width * grad_weight.width;
  parallel_for(executor, grad_weight.rows, grain_for(4 + width), [&](auto begin, auto last) {
    Scratch scratch;
    for (; begin < last; begin += kBlockEdges) {
      const std::int64_t end = std::min(last, begin + kBlockEdges);
      for (std::int64_t column = 0; column < width;) {
        const std::int64_t count = std::min(kBlockColumns, head_width - column % head_width);
        const MessageBlock block = {0, begin, end, column, static_cast<int>(count)};
        const A* terms = static_cast<const A*>(winners.load(block, scratch).x);
        for (std::int64_t edge = begin; edge < end; ++edge, terms += count) {
          const std::int64_t id = edge_ids.size() > 0 ? edge_ids[edge] : edge;
          *static_cast<A*>(grad_weight.at(id, column / head_width)) +=
              std::reduce(terms, terms + count);
        }
        column += count;
      }
    }
  });
}

}  // namespace

void spmm_extreme_backward(const Graph& graph, Input grad, Input x, std::optional<Input> weight,
                           Input result, std::optional<Output> grad_x,
                           std::optional<Output> grad_weight, Executor& executor) {
  constexpr std::string_view kOp = "spmm_extreme_backward";
  check_full_precision(kOp, x.dtype);
  check_node_rows(kOp, "x", x, "source", graph.num_sources());
  check_array(kOp, "result", result, like(x, graph.num_targets()));
  check_array(kOp, "grad", grad, like(x, graph.num_targets()));
  check_array(kOp, "grad_x", grad_x, like(x, x.rows));
  require(weight || !grad_weight, kOp, ": there is no weight to take the gradient of");
  const std::int64_t heads = weight ? weight->width : 1;
  const std::int64_t head_width = head_width_of(kOp, x.width, heads);
  check_array(kOp, "weight", weight, {x.dtype, graph.num_edges(), heads});
  check_array(kOp, "grad_weight", grad_weight, {x.dtype, graph.num_edges(), heads});

  const auto clear = [](const std::optional<Output>& out) {
    if (out && out->size() > 0) std::memset(out->data, 0, out->size() * size_of(out->dtype));
  };
  clear(grad_weight);
  if (graph.num_edges() == 0 || x.width == 0) {
    clear(grad_x);
    return;
  }
  Storage weight_storage;
  const auto contest_of = [&](const Graph& sorted, bool by_result) -> Contest {
    const Walk walk = Walk::of(sorted, RowOrder::by_id, executor);
    return {x,
            result,
            sort_weights(sorted, walk, weight, {}, x.width, weight_storage, executor),
            by_result,
            walk.offsets,
            walk.sources};
  };
  const Contest by_target = contest_of(graph, true);
  Storage share_storage;
  const Input shares = share_among_winners(by_target, grad, share_storage, executor);
  if (grad_weight) {
    const WinnerMessages winners(by_target, cpu::WinnerValue::a_times_share, shares);
    with_accumulator(x.dtype, [&]<typename A>(A) {
      weight_gradient<A>(winners, graph.sorted_edge_ids(executor), head_width, *grad_weight,
                         executor);
    });
  }
  if (grad_x) {
    const Contest by_source = contest_of(graph.reversed(), false);
    reduce_rows({by_source.offsets, Reduce::sum, *grad_x},
                WinnerMessages(by_source, cpu::WinnerValue::weight_times_share, shares), executor);
  }
}

}  // namespace edgewise
