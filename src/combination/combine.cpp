// Each block of rows is gathered, multiplied and finished while it is in the cache. Pairings are
// summed over a few blocks, a *leaf*, and then over the leaves pairwise.
#include <atomic>
#include <cmath>

#include "combination/block_tail.h"
#include "combination/multiplier.h"
#include "combination/pairwise_sum.h"

namespace edgewise {
namespace combination {
namespace {

template <typename T>
bool is_finite(const Input& matrix) {
  const auto check = cpu::active_build().element_kernels(matrix.dtype).is_finite;
  for (std::int64_t done = 0; done < matrix.size(); done += kGrain) {
    if (!check(matrix.at(0, done), static_cast<int>(std::min(kGrain, matrix.size() - done)))) {
      return false;
    }
  }
  return true;
}

/// The share of elements that are not 0, in a few rows that hold any.
template <typename T>
double density_of(const Input& x, const std::optional<std::span<const std::uint8_t>>& live = {}) {
  constexpr std::int64_t kSampledRows = 32;
  const auto count = cpu::active_build().element_kernels(x.dtype).count_nonzeros;
  std::int64_t found = 0;
  std::int64_t seen = 0;
  for (std::int64_t row = 0; row < x.rows; row += x.rows / kSampledRows + 1) {
    const std::int64_t here = !live || (*live)[row] != 0 ? count(x.at(row), x.width) : 0;
    found += here;
    seen += here > 0 ? x.width : 0;
  }
  return seen == 0 ? 1 : static_cast<double>(found) / static_cast<double>(seen);
}

/// How a pairing is summed. Either side may be the left one, with the same result.
template <typename T>
struct PairingPlan {
  bool is_swapped = false;  // whether the operand is the right side
  std::int64_t start = 0;   // among the sums of all pairings
  std::int64_t stride = 0;
  std::int64_t size = 0;

  PairingPlan() = default;
  PairingPlan(const Term& term, std::int64_t start) : start(start) {
    const Input& other = term.pairing->rows;
    const int lanes = kernels_of<T>().lanes;
    const auto cost = [&](std::int64_t left, double density, std::int64_t right) {
      const std::int64_t vectors = std::max<std::int64_t>(1, ceil_div(right, lanes));
      return static_cast<double>(left * std::max<std::int64_t>(vectors, 2)) * density /
             std::max(density, sparse_below(vectors, vectors_at_once<T>()));
    };
    // Rows of the other side that pair with nothing may never have been written.
    const double own = term.neighbours ? 1 : density_of<T>(term.x, term.live);
    const bool are_aligned = !term.neighbours && !term.places && !term.pairing->places;
    const double others = term.live && are_aligned && other.rows == term.x.rows
                              ? density_of<T>(other, term.live)
                              : density_of<T>(other);
    is_swapped = cost(other.width, others, term.x.width) < cost(term.x.width, own, other.width);
    stride = ceil_div(is_swapped ? term.x.width : other.width, lanes) * lanes;
    size = stride * (is_swapped ? other.width : term.x.width);
  }

  void write(const T* all_sums, const Output& out) const {
    const T* const sums = all_sums + start;
    for (std::int64_t i = 0; i < out.rows; ++i) {
      T* const row = row_of<T>(out, i);
      if (is_swapped) {
        for (std::int64_t j = 0; j < out.width; ++j) row[j] = sums[j * stride + i];
      } else {
        std::copy_n(sums + i * stride, out.width, row);
      }
    }
  }
};

template <typename T>
class Pass {
 public:
  Pass(const Combination& call, const std::optional<Output>& out, Executor& executor)
      : call_(call), out_(out), width_(out ? out->width : 0), stride_(padded_stride<T>(width_)) {
    steps_.reserve(call.terms.size());
    for (const Term& term : call.terms) {
      Step& step = steps_.emplace_back(Step{term, Operand<T>(term, call.rows, executor)});
      std::int64_t columns = 0;
      if (term.matrix && out) {
        step.matrix = PackedMatrix<T>(*term.matrix, term.is_matrix_by_input, executor);
        if (!is_finite<T>(*term.matrix)) is_finite_ = false;
        columns += width_;
      }
      if (term.pairing) {
        step.pairing = PairingPlan<T>(term, pairings_size_);
        pairings_size_ += step.pairing.size;
        widest_paired_ = std::max({widest_paired_, term.x.width, term.pairing->rows.width});
        columns += term.pairing->rows.width;
      }
      scratch_size_ = std::max(scratch_size_, step.operand.scratch_size());
      multiplies_ |= columns > 0;
      row_cost_ +=
          term.x.width * (8 + columns / 2 + 4 * step.operand.num_edges() / (call.rows + 1)) / 16;
    }
  }

  bool run(Executor& executor) {
    const std::int64_t blocks = ceil_div(call_.rows, kBlockRows);
    const std::int64_t leaf_blocks = blocks_in_leaf(blocks);
    const std::int64_t leaves = ceil_div(blocks, leaf_blocks);
    PairwiseSum<T> pairings(leaves, pairings_size_);
    const std::int64_t grain = grain_for(leaf_blocks * kBlockRows * (row_cost_ + width_ / 2));
    parallel_for(executor, leaves, grain, [&](std::int64_t begin, std::int64_t end) {
      Workspace workspace(*this);
      for (std::int64_t leaf = begin; leaf < end; ++leaf) {
        Buffer<T> pairing_sums = pairings_size_ > 0 ? pairings.zeros() : Buffer<T>();
        const Range part = nth_piece(leaf, leaf_blocks, blocks);
        for (std::int64_t i = part.begin; i < part.end; ++i) {
          if (i + 1 < blocks)
            announce(nth_piece(i + 1, kBlockRows, call_.rows), workspace.lookahead);
          run_block(nth_piece(i, kBlockRows, call_.rows), pairing_sums.data(), workspace);
        }
        if (pairings_size_ > 0) pairings.add(leaf, std::move(pairing_sums));
      }
      cpu::finish_bypassing();
    });
    for (const Step& step : steps_) {
      if (step.term.pairing) step.pairing.write(pairings.total(), step.term.pairing->out);
    }
    return is_finite_;
  }

 private:
  struct Step {
    const Term& term;
    Operand<T> operand;
    PackedMatrix<T> matrix = {};
    PairingPlan<T> pairing = {};
  };

  struct Workspace {
    explicit Workspace(const Pass& pass)
        : multiplier(pass.widest_paired_, lookahead),
          tail(pass.call_.tail, pass.width_),
          scratch(pass.scratch_size_),
          sums(kBlockRows * pass.stride_) {}

    Lookahead lookahead;
    Multiplier<T> multiplier;
    BlockTail<T> tail;
    Buffer<T> scratch;
    Buffer<T> sums;
  };

  /// Short leaves spread over more threads, but each has to clear and add up the pairings' sums.
  std::int64_t blocks_in_leaf(std::int64_t blocks) const {
    if (pairings_size_ == 0) return 1;
    return std::clamp<std::int64_t>(std::max(blocks / 64, pairings_size_ >> 16), 4, 16);
  }

  void announce(Range block, Lookahead& lookahead) const {
    if (!multiplies_) return;
    lookahead.clear();
    for (const Step& step : steps_) step.operand.announce(block, lookahead);
    for (const Step& step : steps_) {
      const std::optional<Pairing>& pairing = step.term.pairing;
      if (pairing && !pairing->places && !step.term.live && !step.term.places)
        lookahead.add_run(pairing->rows, block);
    }
    lookahead.start();
  }

  void run_block(Range block, T* pairing_sums, Workspace& workspace) {
    T* const sums = workspace.sums.data();
    const Term& first = steps_.front().term;
    const bool starts_in_place = out_ && first.neighbours && !first.matrix;
    if (out_ && !starts_in_place) std::fill_n(sums, block.size() * stride_, T{0});
    BlockRows<T> rows;
    for (const Step& step : steps_) {
      const Term& term = step.term;
      const bool is_in_place = starts_in_place && &term == &first;
      step.operand.read(block, is_in_place ? sums : workspace.scratch.data(), rows);
      if (is_in_place) clear_others(block, rows, sums);
      if (term.kept) keep(block, rows, *term.kept);
      if (rows.count == 0) continue;
      if (out_ && term.matrix) {
        workspace.multiplier.add_product(rows, step.matrix, sums, stride_);
      } else if (out_ && !is_in_place) {
        kernels_.add_rows(rows.rows.data(), rows.count, width_, sums, stride_, rows.places.data());
      }
      if (term.pairing) pair(block, rows, step, pairing_sums, workspace.multiplier);
    }
    if (width_ > 0) finish(block, workspace);
  }

  /// Clears the sums that `rows` have not filled, and the padding that a product will add to.
  void clear_others(Range block, const BlockRows<T>& rows, T* sums) const {
    const std::int64_t padded = ceil_div(width_, kernels_.lanes) * kernels_.lanes;
    for (std::int64_t row = 0, next = 0; row < block.size(); ++row, sums += stride_) {
      const bool is_filled = next < rows.count && rows.places[next] == row;
      if (!is_filled || multiplies_)
        std::fill(sums + (is_filled ? width_ : 0), sums + padded, T{0});
      next += is_filled ? 1 : 0;
    }
  }

  void keep(Range block, const BlockRows<T>& rows, const KeptRows& kept) const {
    std::fill_n(&kept.flags[block.begin], block.size(), 0);
    for (int i = 0; i < rows.count; ++i) kept.flags[block.begin + rows.places[i]] = 1;
    kernels_.copy_rows(rows.rows.data(), rows.count, kept.rows.width,
                       row_of<T>(kept.rows, block.begin), kept.rows.width, rows.places.data(),
                       bypasses_cache<T>(kept.rows));
  }

  void pair(Range block, const BlockRows<T>& rows, const Step& step, T* all_sums,
            Multiplier<T>& multiplier) const {
    const Pairing& pairing = *step.term.pairing;
    ForEachRow<const T*> others;
    for (int i = 0; i < rows.count; ++i) {
      others[i] = row_of<T>(pairing.rows, place_of(pairing.places, block.begin + rows.places[i]));
    }
    std::pair left(rows.rows.data(), step.term.x.width);
    decltype(left) right(others.data(), pairing.rows.width);
    if (step.pairing.is_swapped) std::swap(left, right);
    multiplier.add_transposed_product(left.first, left.second, right.first, right.second,
                                      rows.count, all_sums + step.pairing.start,
                                      step.pairing.stride);
  }

  void finish(Range block, const Workspace& workspace) {
    cpu::TailArgs<T> args = workspace.tail.args(block, true);
    args.from = workspace.sums.data();
    args.bias = call_.bias ? row_of<T>(*call_.bias, 0) : nullptr;
    args.out = row_of<T>(*out_, block.begin);
    args.bypasses_cache = bypasses_cache<T>(*out_);
    if (!call_.trace.empty()) {
      const Range bytes = traced_by(block, call_.tail.activation, out_->dtype, width_);
      args.trace = &call_.trace[bytes.begin];
      std::fill_n(&call_.trace[bytes.begin], bytes.size(), 0);
    }
    ForEachRow<const T*> residual;
    if (call_.residual) {
      for (std::int64_t i = 0; i < block.size(); ++i) {
        residual[i] = row_of<T>(*call_.residual, place_of(call_.residual_places, block.begin + i));
      }
      args.residual = residual.data();
    }
    if (!kernels_.tail(args)) is_finite_ = false;
  }

  const cpu::CombinationKernels<T>& kernels_ = kernels_of<T>();
  const Combination& call_;
  std::optional<Output> out_;
  std::int64_t width_;
  std::int64_t stride_;
  std::vector<Step> steps_;
  std::int64_t pairings_size_ = 0;
  std::int64_t widest_paired_ = 0;
  std::int64_t scratch_size_ = 0;
  std::int64_t row_cost_ = 0;
  bool multiplies_ = false;
  std::atomic<bool> is_finite_{true};
};

void check_neighbours(const Neighbours& neighbours, const Input& x, std::int64_t rows) {
  const Graph& graph = neighbours.graph;
  require(!graph.sources().is_wide(), kCombine, ": the graph must have 32-bit indices");
  check_node_rows(kCombine, "x", x, "source", graph.num_sources());
  require(graph.num_targets() == rows, kCombine, ": there are ", rows, " rows, but the graph has ",
          graph.num_targets(), " target nodes");
  check_array(kCombine, "weight", neighbours.weight, {x.dtype, graph.num_edges(), 1});
  check_array(kCombine, "the source scale", neighbours.scales.source, {x.dtype, x.rows, 1});
  check_array(kCombine, "the target scale", neighbours.scales.target, {x.dtype, rows, 1});
}

void check_term(const Term& term, DType dtype, std::int64_t rows,
                const std::optional<Output>& out) {
  const Input& x = term.x;
  check_array(kCombine, "x", x, {dtype, x.rows, out && !term.matrix ? out->width : x.width});
  if (out) {
    check_array(kCombine, "the matrix", term.matrix,
                term.is_matrix_by_input ? Expected{dtype, x.width, out->width}
                                        : Expected{dtype, out->width, x.width});
  }
  if (term.neighbours) {
    require(!term.places, kCombine, ": a term has either neighbours or places");
    check_neighbours(*term.neighbours, x, rows);
  } else if (term.spreads) {
    check_places("x", term.places, x.rows, rows);
  } else {
    check_places("x", term.places, rows, x.rows);
  }
  require(!term.live || std::ssize(*term.live) == x.rows, kCombine, ": each row of x needs a flag");
  if (term.kept) {
    check_array(kCombine, "the kept rows", term.kept->rows, like(x, rows));
    require(std::ssize(term.kept->flags) == rows, kCombine, ": each kept row needs a flag");
  }
  if (term.pairing) {
    const Input& others = term.pairing->rows;
    check_array(kCombine, "the paired rows", others, {dtype, others.rows, others.width});
    check_places("the paired rows", term.pairing->places, rows, others.rows);
    check_array(kCombine, "the pairing", term.pairing->out, {dtype, x.width, others.width});
  }
}

void check_ending(const Combination& call, DType dtype, const Output& out) {
  check_array(kCombine, "out", out, {dtype, call.rows, out.width});
  check_array(kCombine, "bias", call.bias, like(out, 1));
  check_tail(call.tail, call.rows);
  if (call.residual) {
    check_array(kCombine, "the residual", *call.residual, like(out, call.residual->rows));
    check_places("the residual", call.residual_places, call.rows, call.residual->rows);
  }
  require(call.trace.empty() || std::ssize(call.trace) ==
                                    trace_bytes(call.tail.activation, dtype, call.rows, out.width),
          kCombine, ": the trace has the wrong size");
}

}  // namespace
}  // namespace combination

bool combine(const Combination& call, std::optional<Output> out, Executor& executor) {
  using combination::kCombine;
  require(!call.terms.empty() && call.rows >= 0, kCombine,
          ": it needs a term, and a number of rows that is not negative");
  const DType dtype = call.terms.front().x.dtype;
  for (const Term& term : call.terms) combination::check_term(term, dtype, call.rows, out);
  if (out) combination::check_ending(call, dtype, *out);
  bool is_finite = true;
  with_float(kCombine, dtype, [&]<typename T>(T) {
    is_finite = combination::Pass<T>(call, out, executor).run(executor);
  });
  return is_finite;
}

}  // namespace edgewise
