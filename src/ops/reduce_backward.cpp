// The gradients of the reductions that are not linear.
#include <algorithm>
#include <array>
#include <vector>

#include "edgewise/reduce.h"
#include "ops/accumulators.h"
#include "ops/checks.h"
#include "ops/row_groups.h"
#include "ops/winners.h"

namespace edgewise {
namespace {

void extreme_backward(const Input& grad, const Contest& contest, const Groups& groups,
                      const Output& grad_src, Executor& executor) {
  Storage storage;
  const Input shares = share_among_winners(contest, grad, storage, executor);
  const Input& src = contest.x;
  std::array<std::int64_t, kMaxBlockEdges> positions;
  stage_rows({}, 0, std::min(kMaxBlockEdges, src.rows), positions.data());
  for_each_grouped_block(
      groups, grad_src, executor,
      [&](std::int64_t batch, std::int64_t row, std::int64_t count, const std::int64_t* owners) {
        const std::int64_t first = batch * src.rows + row;
        cpu::kernels_for(src.dtype).winners(
            {{count, positions.data(), owners, src.at(first), contest.result.at(batch * grad.rows),
              src.width, src.width, grad_src.at(first), src.width},
             nullptr,
             shares.at(batch * grad.rows),
             cpu::WinnerValue::weight_times_share});
      });
}

constexpr std::int64_t kProductColumns = 32;

/// Each row gets the product of the rows before it and of those after it. Dividing the whole
/// product instead would fail at zeros, infinities and underflow. The two parts are doubles, since
/// either may leave the range of a float when their product does not.
template <typename A>
void product_backward(const Input& grad, const Input& src, const Grouping& grouping,
                      const Output& grad_src, Executor& executor) {
  const Indices order = grouping.items.view();
  const auto offsets = grouping.offset_span();
  const std::int64_t width = src.width;
  const std::int64_t grain = grain_for_rows(grad.rows, src.rows, 4 + width);
  parallel_for(executor, grad.batch * grad.rows, grain, [&](std::int64_t begin, std::int64_t end) {
    std::vector<double> before;
    std::array<double, kProductColumns> running;
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t first = offsets[task % grad.rows];
      const std::int64_t count = offsets[task % grad.rows + 1] - first;
      const auto row_at = [&](std::int64_t k) {
        return task / grad.rows * src.rows + (order.size() > 0 ? order[first + k] : first + k);
      };
      for (std::int64_t column = 0; column < width; column += kProductColumns) {
        const std::int64_t columns = std::min(kProductColumns, width - column);
        const auto take_in = [&](std::int64_t k) {
          const A* factors = static_cast<const A*>(src.at(row_at(k), column));
          for (std::int64_t i = 0; i < columns; ++i) running[i] *= factors[i];
        };
        before.resize(count * columns);
        std::copy_n(static_cast<const A*>(grad.at(task, column)), columns, running.begin());
        for (std::int64_t k = 0; k < count; ++k) {
          std::copy_n(running.begin(), columns, before.begin() + k * columns);
          take_in(k);
        }
        running.fill(1);
        for (std::int64_t k = count; k-- > 0;) {
          A* out = static_cast<A*>(grad_src.at(row_at(k), column));
          for (std::int64_t i = 0; i < columns; ++i) {
            out[i] = static_cast<A>(before[k * columns + i] * running[i]);
          }
          take_in(k);
        }
      }
    }
  });
}

}  // namespace

void reduce_backward(Input grad, Input src, Input result, Groups groups, Reduce reduce,
                     Output grad_src, Executor& executor) {
  constexpr std::string_view kOp = "reduce_backward";
  require(reduce != Reduce::sum && reduce != Reduce::mean, kOp,
          ": the gradient of a sum or mean is a gather");
  check_full_precision(kOp, src.dtype);
  check_array(kOp, "src", src, like(src, src.rows));
  check_array(kOp, "result", result, like(src, result.rows));
  check_array(kOp, "grad", grad, like(src, result.rows));
  check_array(kOp, "grad_src", grad_src, like(src, src.rows));
  check_groups(kOp, groups, src.rows, result.rows, executor);
  if (src.size() == 0) return;
  const Grouping grouping =
      groups.is_ptr ? group_by_ptr(groups.values)
                    : group_by_key(kOp, groups.values, result.rows, std::nullopt, executor);
  if (reduce != Reduce::mul) {
    extreme_backward(grad, {src, result, {}, true, grouping.offset_span(), grouping.items.view()},
                     groups, grad_src, executor);
    return;
  }
  if (groups.is_ptr) std::memset(grad_src.data, 0, grad_src.size() * size_of(src.dtype));
  with_accumulator(src.dtype, [&]<typename A>(A) {
    product_backward<A>(grad, src, grouping, grad_src, executor);
  });
}

}  // namespace edgewise
