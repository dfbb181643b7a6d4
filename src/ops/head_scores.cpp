// These products are so thin that a BLAS spends most of its time packing them.
#include "edgewise/attention.h"
#include "ops/task_sums.h"
#include "ops/zero_rows.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "head_scores";
constexpr std::int64_t kBlockRows = 64;
constexpr std::int64_t kTaskRows = 16 * kBlockRows;

template <typename Array>
cpu::Heads check_operands(const Input& x, const Input& vectors, const Array& scores) {
  check_full_precision(kOp, x.dtype);
  check_array(kOp, "x", x, {x.dtype, x.rows, x.width});
  check_array(kOp, "vectors", vectors, like(x, vectors.rows));
  check_array(kOp, "scores", scores, {x.dtype, x.rows, scores.width, vectors.rows});
  require(x.width > 0, kOp, ": x has no columns");
  return {scores.width, head_width_of(kOp, x.width, scores.width)};
}

template <typename T>
cpu::Rows<T> rows_from(const Input& x, std::int64_t first) {
  return block_rows(static_cast<const T*>(x.at(first)), x.width);
}

template <typename T>
void forward(const Input& x, const Input& vectors, cpu::Heads heads, const Output& out,
             Executor& executor) {
  parallel_each(executor, ceil_div(x.rows, kTaskRows), [&](std::int64_t task) {
    AlignedVector<T> scores((kBlockRows + cpu::kMaxLanes) * heads.count);
    AlignedVector<T> partials(cpu::kMaxLanes * cpu::kMaxLanes * heads.count);
    const auto [begin, end] = nth_piece(task, kTaskRows, x.rows);
    for (std::int64_t first = begin; first < end; first += kBlockRows) {
      const std::int64_t count = std::min(kBlockRows, end - first);
      for (std::int64_t which = 0; which < vectors.rows; ++which) {
        const cpu::Rows<T> vector = block_rows(static_cast<const T*>(vectors.at(which)), 0);
        cpu::block_kernels<T>().scores(
            {heads, count, {rows_from<T>(x, first), vector}, scores.data(), partials.data()});
        std::copy_n(scores.data(), count * heads.count,
                    static_cast<T*>(out.at(which * x.rows + first)));
      }
    }
  });
}

bool has_no_gradient(const Input& grad, std::int64_t first, std::int64_t count) {
  for (std::int64_t which = 0; which < grad.batch; ++which) {
    if (!are_zero_rows(grad, which * grad.rows + first, count)) return false;
  }
  return true;
}

/// A row's gradient is a run with an item for each vector; a vector's, one with an item for each
/// row.
template <typename T>
void backward(const Input& grad, const Input& x, const Input& vectors, cpu::Heads heads,
              const Output& grad_x, const Output& grad_vectors, Executor& executor) {
  const std::int64_t count = vectors.rows;
  std::vector<std::int64_t> offsets(kBlockRows + cpu::kMaxLookahead);
  std::vector<std::int64_t> vector_of(kBlockRows * count + cpu::kMaxLookahead);
  for (std::int64_t row = 0; row <= kBlockRows; ++row) offsets[row] = row * count;
  for (std::int64_t item = 0; item < kBlockRows * count; ++item) vector_of[item] = item % count;

  const cpu::BlockKernels<T>& kernels = cpu::block_kernels<T>();
  const std::int64_t tasks = ceil_div(x.rows, kTaskRows);
  TaskSums<T> sums(tasks, grad_vectors);
  parallel_each(executor, tasks, [&](std::int64_t task) {
    AlignedVector<T> weights(kBlockRows * count * heads.count);
    AlignedVector<T> terms(vectors.size());
    const auto [begin, end] = nth_piece(task, kTaskRows, x.rows);
    for (std::int64_t first = begin; first < end; first += kBlockRows) {
      const std::array<std::int64_t, 2> rows = {0, std::min(kBlockRows, end - first)};
      if (has_no_gradient(grad, first, rows[1])) {
        std::fill_n(static_cast<T*>(grad_x.at(first)), rows[1] * x.width, 0);
        continue;
      }
      for (std::int64_t which = 0; which < count; ++which) {
        const auto* given = static_cast<const T*>(grad.at(which * x.rows + first));
        kernels.sums(
            {heads, {1, rows.data(), &which}, given, {rows_from<T>(x, first)}, terms.data()});
        kernels.place_rows(heads.count, rows[1], given, offsets.data(),
                           &weights[which * heads.count]);
      }
      sums.add(task, terms.data());
      kernels.sums({heads,
                    {rows[1], offsets.data(), block_positions()},
                    weights.data(),
                    {rows_of<T>(vectors, vector_of.data())},
                    static_cast<T*>(grad_x.at(first))});
    }
  });
  sums.write();
}

}  // namespace

void head_scores(Input x, Input vectors, Output out, Executor& executor) {
  const cpu::Heads heads = check_operands(x, vectors, out);
  with_float(kOp, x.dtype, [&]<typename T>(T) { forward<T>(x, vectors, heads, out, executor); });
}

void head_scores_backward(Input grad, Input x, Input vectors, Output grad_x, Output grad_vectors,
                          Executor& executor) {
  const cpu::Heads heads = check_operands(x, vectors, grad);
  check_array(kOp, "grad_x", grad_x, like(x, x.rows));
  check_array(kOp, "grad_vectors", grad_vectors, like(x, vectors.rows));
  with_float(kOp, x.dtype, [&]<typename T>(T) {
    backward<T>(grad, x, vectors, heads, grad_x, grad_vectors, executor);
  });
}

}  // namespace edgewise
