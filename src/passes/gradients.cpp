// Reverse-mode differentiation of a program. Only the gradients that are wanted get instructions;
// the values that none of those reads are dropped when the program is scheduled.
#include <algorithm>

#include "passes/program.h"

namespace edgewise::passes {
namespace {

class Differentiator {
 public:
  Differentiator(const Pass& pass, std::span<const std::optional<Output>> gradients)
      : pass_(pass), gradients_(gradients), is_written_(gradients.size()) {
    Lowered forward = lowered(pass);
    program_ = std::move(forward.program);
    of_term_ = std::move(forward.of_term);
    adjoints_.assign(program_.size(), kNothing);
    for (const Instruction& each : program_.instructions) {
      const bool passes_on = each.kind != Kind::detached &&
                             std::ranges::any_of(each.operands, [&](int x) { return learns(x); });
      learns_.push_back(passes_on || is_wanted(each.table_place) || is_wanted(each.bias_place));
    }
  }

  Backward run(std::span<const Feedback> feedback) && {
    for (int y = program_.size() - 1; y >= 0; --y) {
      if (!learns(y)) continue;
      for (std::size_t i = 0; i < feedback.size(); ++i) {
        const Result& result = pass_.results[i];
        if (feedback[i].grad && of_term_[result.term] == y) seed(y, result, feedback[i]);
      }
      if (adjoints_[y] != kNothing) pull_back(y, adjoints_[y]);
    }
    return {std::move(program_), std::move(is_written_)};
  }

 private:
  using Map = cpu::Map;

  bool learns(int x) const { return learns_[x]; }
  bool is_wanted(int place) const { return place != kNoTable && gradients_[place]; }
  std::int64_t width(int x) const { return program_[x].width; }
  int mul(int a, int b) { return program_.map(Map::mul, {a, b}); }
  int negated(int x) { return program_.map(Map::times, {x}, -1); }

  /// What is added to a value that learns nothing is never read, and so never runs.
  void give(int x, int gradient) {
    if (!learns(x)) return;
    adjoints_[x] =
        adjoints_[x] == kNothing ? gradient : program_.map(Map::add, {adjoints_[x], gradient});
  }

  void write(Kind kind, std::vector<int> operands, int place, int index) {
    Output out = *gradients_[place];
    if (kind == Kind::outer_sum) out = Output(out.data, out.dtype, 1, out.size());
    program_.write(kind, std::move(operands), out, index);
    is_written_[place] = true;
  }

  void seed(int y, const Result& result, const Feedback& feedback) {
    const int index = index_of(pass_, result.reduction);
    const int g = program_.read(*feedback.grad, index);
    if (is_outer_sum(pass_, result)) {
      const int left = of_term_[pass_.terms[result.term].operands[0]];
      const int right = of_term_[pass_.terms[result.term].operands[1]];
      give(left, program_.add({Kind::own_dots, width(left), {right, g}}));
      give(right, program_.add({Kind::own_product, width(right), {left, g}}));
      return;
    }
    if (result.reduction == Reduction::each || result.reduction == Reduction::sum)
      return give(y, g);
    const int so_far = adjoints_[y] == kNothing ? program_.zeros(width(y)) : adjoints_[y];
    const int notes = program_.read(*feedback.notes, index);
    if (result.reduction == Reduction::squares) {
      adjoints_[y] = program_.map(Map::deviations, {so_far, g, y, notes});
    } else {
      const int extreme = program_.read(*feedback.values, index);
      adjoints_[y] = program_.map(Map::winners, {so_far, g, y, extreme, notes});
    }
  }

  void pull_back(int y, int g) {
    const Instruction step = program_[y];  // A copy, since the program grows.
    if (step.kind == Kind::read) {
      const bool is_summed = step.index == kByTarget || step.index == kFirstRow;
      const Kind kind = is_summed ? Kind::sum : step.index == kByEdge ? Kind::store : Kind::scatter;
      write(kind, {g}, step.table_place, step.index);
    } else if (step.kind == Kind::product) {
      pull_back_product(step, y, g);
    } else if (step.kind == Kind::arrange) {
      for (int i = 0; i < std::ssize(step.operands); ++i) pull_back_columns(step, i, g);
    } else if (step.kind == Kind::fold) {
      give(step.operands[0], through_fold(step, y, g));
    } else if (const int x = step.norm_of; x != kNothing) {
      const int shares =
          program_.map(Map::ratio_or_zero, {x, program_.spread(y, width(x), step.inner)});
      give(x, mul(program_.spread(g, width(x), step.inner), shares));
    } else if (step.map <= Map::minimum) {
      pull_back_pair(step, y, g);
    } else {
      give(step.operands[0], through_map(step, y, g));
    }
  }

  /// The same gradient as picks, if all of it comes from one extreme of this product.
  int picked(const Instruction& product, int y, int g) {
    const Instruction& last = program_[g];
    if (last.kind != Kind::map || last.map != Map::winners || last.operands[2] != y) return g;
    const Instruction& so_far = program_[last.operands[0]];
    if (so_far.kind != Kind::read || so_far.table.values.data != nullptr) return g;
    std::vector<int> operands = {last.operands[1], last.operands[3], last.operands[4]};
    operands.insert(operands.end(), product.operands.begin(), product.operands.end());
    return program_.add({.kind = Kind::picks,
                         .width = product.width,
                         .operands = std::move(operands),
                         .table = product.table});
  }

  void pull_back_product(const Instruction& step, int y, int g) {
    const int x = step.operands[0];
    g = picked(step, y, g);
    if (is_wanted(step.bias_place)) write(Kind::sum, {g}, step.bias_place, kFirstRow);
    if (is_wanted(step.table_place)) write(Kind::outer_sum, {g, x}, step.table_place, kFirstRow);
    give(x, program_.add({.kind = Kind::product,
                          .width = width(x),
                          .operands = {g},
                          .table = step.table,
                          .is_by_input = true}));
  }

  void pull_back_columns(const Instruction& step, int which, int g) {
    const int x = step.operands[which];
    std::vector<cpu::ColumnRun> runs;
    std::ranges::copy_if(step.runs, std::back_inserter(runs),
                         [&](const cpu::ColumnRun& run) { return run.operand == which; });
    const std::int64_t depth = step.width / width(x);
    bool is_broadcast = std::ssize(runs) == width(x) && depth * width(x) == step.width;
    for (std::int64_t i = 0; is_broadcast && i < width(x); ++i) {
      is_broadcast = runs[i].repeats && runs[i].from == i && runs[i].count == depth;
    }
    if (is_broadcast) {
      give(x, program_.fold(cpu::Fold::sum, g, width(x), 1));
    } else if (runs.size() == 1 && !runs[0].repeats && runs[0].count == width(x)) {
      give(x, program_.arrange({g}, {{0, false, runs[0].to, 0, width(x)}}));
    } else {
      give(x, program_.add({.kind = Kind::collect,
                            .width = width(x),
                            .operands = {g},
                            .runs = std::move(runs)}));
    }
  }

  int through_fold(const Instruction& step, int y, int g) {
    const int x = step.operands[0];
    if (step.fold == cpu::Fold::sum) return program_.spread(g, width(x), step.inner);
    const int won = program_.map(Map::equal, {x, program_.spread(y, width(x), step.inner)});
    const int count = program_.fold(cpu::Fold::sum, won, step.width, step.inner);
    return mul(program_.spread(program_.map(Map::div, {g, count}), width(x), step.inner), won);
  }

  void pull_back_pair(const Instruction& step, int y, int g) {
    const int a = step.operands[0];
    const int b = step.operands[1];
    switch (step.map) {
      case Map::add:
        give(a, g);
        return give(b, g);
      case Map::sub:
        give(b, negated(g));
        return give(a, g);
      case Map::mul:
        give(b, mul(g, a));
        return give(a, mul(g, b));
      case Map::div:
        give(b, negated(mul(g, program_.map(Map::div, {y, b}))));
        return give(a, program_.map(Map::div, {g, b}));
      default:
        give(step.map == Map::maximum ? a : b, program_.map(Map::greater_slope, {g, a, b}));
        return give(step.map == Map::maximum ? b : a, program_.map(Map::greater_slope, {g, b, a}));
    }
  }

  int through_map(const Instruction& step, int y, int g) {
    const int x = step.operands[0];
    const auto by = [&](Map slope, int value) {
      return program_.map(slope, {g, value}, step.first, step.second);
    };
    switch (step.map) {
      case Map::times:
      case Map::over:
        return program_.map(step.map, {g}, step.first);
      case Map::power:
        if (step.first == 0) return program_.zeros(step.width);
        if (step.first == 1) return g;
        // The reciprocal of a root is common in norms, and x^-1.5 would be slow.
        if (step.first == -0.5)
          return mul(g, program_.map(Map::times, {program_.power(y, 3)}, -0.5));
        return mul(g, program_.map(Map::times, {program_.power(x, step.first - 1)}, step.first));
      case Map::clamp:
        return by(Map::clamp_slope, x);
      case Map::open_clamp:
        return by(Map::open_clamp_slope, x);
      case Map::leaky_relu:
        return by(Map::leaky_relu_slope, x);
      case Map::elu:
        return by(Map::elu_slope, x);
      case Map::softplus:
        return program_.map(Map::softplus_slope, {g, x, step.operands[1]}, step.first, step.second);
      case Map::relu:
        return by(Map::relu_slope, y);
      case Map::silu:
        return program_.map(Map::silu_slope, {g, x, step.operands[1]});
      case Map::gelu:
        return by(Map::gelu_slope, x);
      case Map::gelu_tanh:
        return by(Map::gelu_tanh_slope, x);
      case Map::sigmoid:
        return by(Map::sigmoid_slope, y);
      case Map::tanh:
        return by(Map::tanh_slope, y);
      case Map::exp:
        return mul(g, y);
      case Map::log:
        return by(Map::div, x);
      case Map::sqrt:
        return by(Map::div, program_.map(Map::times, {y}, 2));
      case Map::reciprocal:
        return negated(mul(g, mul(y, y)));
      case Map::abs:
        return by(Map::abs_slope, x);
      case Map::sin:
        return mul(g, program_.map(Map::cos, {x}));
      case Map::cos:
        return negated(mul(g, program_.map(Map::sin, {x})));
      default:
        return g;
    }
  }

  const Pass& pass_;
  std::span<const std::optional<Output>> gradients_;
  std::vector<bool> is_written_;
  Program program_;
  std::vector<int> of_term_;
  // For each instruction of the forward pass.
  std::vector<bool> learns_;
  std::vector<int> adjoints_;
};

}  // namespace

Backward backward_program(const Pass& pass, std::span<const Feedback> feedback,
                          std::span<const std::optional<Output>> gradients) {
  return Differentiator(pass, gradients).run(feedback);
}

}  // namespace edgewise::passes
