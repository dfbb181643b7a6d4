// The pieces of a long row are merged by the formula of Chan, Golub and LeVeque (1979).
#include "edgewise/summary.h"

#include <cmath>

#include "ops/row_blocks.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "summarize";

template <typename T>
cpu::Summary<T> summary_at(const Results& results) {
  return {results.get<T>(0), results.get<T>(1), results.get<T>(2),
          results.get<T>(3), results.get<T>(4), results.get<T>(5)};
}

template <typename T, typename Beats>
void merge_extreme(T& extreme, T& ties, T other, T other_ties, const Beats& beats) {
  if (other == extreme || (std::isnan(other) && std::isnan(extreme))) {
    ties += other_ties;
  } else if (beats(other, extreme) || std::isnan(other)) {
    extreme = other;
    ties = other_ties;
  }
}

template <typename T>
class Summarize final : public RowPass {
 public:
  explicit Summarize(const Input& x) : x_(x) {}

  void run(const RowBlock& block, const Results& results) override {
    cpu::block_kernels<T>().summarize(x_.width, block.runs, rows_of<T>(x_, block.far),
                                      summary_at<T>(results));
  }

  void merge(const Merge& parts) override {
    const cpu::Summary<T> all = summary_at<T>(parts.results);
    const cpu::Summary<T> more = summary_at<T>(parts.more);
    const auto count = static_cast<T>(parts.edges);
    const auto more_count = static_cast<T>(parts.more_edges);
    const T weight = count * more_count / (count + more_count);
    for (std::int64_t i = 0; i < x_.width; ++i) {
      const T gap = more.sum[i] / more_count - all.sum[i] / count;
      all.squares[i] += more.squares[i] + gap * gap * weight;
      all.sum[i] += more.sum[i];
      merge_extreme(all.min[i], all.min_ties[i], more.min[i], more.min_ties[i], std::less());
      merge_extreme(all.max[i], all.max_ties[i], more.max[i], more.max_ties[i], std::greater());
    }
  }

 private:
  Input x_;
};

template <typename T>
class SumGradients final : public RowPass {
 public:
  SumGradients(const Input& x, const cpu::SummaryGradients<T>& given) : x_(x), given_(given) {}

  void run(const RowBlock& block, const Results& results) override {
    cpu::block_kernels<T>().summary_gradient(x_.width, block.runs, rows_of<T>(x_, block.near),
                                             block.far, given_, results.get<T>(0));
  }

 private:
  Input x_;
  cpu::SummaryGradients<T> given_;
};

/// Each element of `array` over divisor(row, element), or over 1 where that is 0.
template <typename T, typename Divisor>
Buffer<T> divided(const Input& array, const Divisor& divisor, Executor& executor) {
  Buffer<T> out(array.size());
  parallel_each(executor, array.rows, grain_for(array.width), [&](std::int64_t row) {
    for (std::int64_t at = row * array.width; at < (row + 1) * array.width; ++at) {
      out[at] = data_of<T>(array)[at] / std::max<T>(divisor(row, at), 1);
    }
  });
  return out;
}

template <typename T>
void run_backward(const Graph& graph, const Input& x, const Summary<Input>& summary,
                  const SummaryGradients& grad, const Output& grad_x, Executor& executor) {
  const auto shares = [&](const std::optional<Input>& gradient, const Input& ties) {
    const auto count = [&](std::int64_t, std::int64_t at) { return data_of<T>(ties)[at]; };
    return gradient ? divided<T>(*gradient, count, executor) : Buffer<T>();
  };
  const auto degree = [offsets = graph.offsets(executor)](std::int64_t row, std::int64_t) {
    return static_cast<T>(offsets[row + 1] - offsets[row]);
  };
  const Buffer<T> mean = grad.squares ? divided<T>(summary.sum, degree, executor) : Buffer<T>();
  const Buffer<T> min_shares = shares(grad.min, summary.min_ties);
  const Buffer<T> max_shares = shares(grad.max, summary.max_ties);
  const cpu::SummaryGradients<T> given = {data_of<T>(grad.sum.value_or(Input())),
                                          data_of<T>(grad.squares.value_or(Input())),
                                          mean.data(),
                                          min_shares.data(),
                                          grad.min ? data_of<T>(summary.min) : nullptr,
                                          max_shares.data(),
                                          grad.max ? data_of<T>(summary.max) : nullptr};
  for_each_row_block(graph.reversed(),
                     {{grad_x}, x.row_bytes(), false, passes_of<SumGradients<T>>(x, given)},
                     executor);
}

template <typename Array>
void check_summary(const Graph& graph, const Input& x, const std::vector<Array>& parts) {
  check_full_precision(kOp, x.dtype);
  check_node_rows(kOp, "x", x, "source", graph.num_sources());
  for (const Array& part : parts) {
    check_array(kOp, "a part of the summary", part, like(x, graph.num_targets()));
  }
}

}  // namespace

void summarize(const Graph& graph, Input x, const Summary<Output>& out, Executor& executor) {
  const std::vector parts = {out.sum, out.squares, out.min, out.max, out.min_ties, out.max_ties};
  check_summary(graph, x, parts);
  if (x.width == 0) return;
  with_float(kOp, x.dtype, [&]<typename T>(T) {
    for_each_row_block(graph, {parts, x.row_bytes(), false, passes_of<Summarize<T>>(x)}, executor);
  });
}

void summarize_backward(const Graph& graph, Input x, const Summary<Input>& summary,
                        const SummaryGradients& grad, Output grad_x, Executor& executor) {
  check_summary<Input>(graph, x,
                       {summary.sum, summary.min, summary.max, summary.min_ties, summary.max_ties});
  for (const std::optional<Input>& part : {grad.sum, grad.squares, grad.min, grad.max}) {
    check_array(kOp, "a gradient", part, like(x, graph.num_targets()));
  }
  check_array(kOp, "grad_x", grad_x, like(x, x.rows));
  if (x.width == 0) return;
  with_float(kOp, x.dtype,
             [&]<typename T>(T) { run_backward<T>(graph, x, summary, grad, grad_x, executor); });
}

}  // namespace edgewise
