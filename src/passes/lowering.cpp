// From terms to instructions.
#include <algorithm>
#include <array>

#include "passes/program.h"

namespace edgewise::passes {
namespace {

cpu::Map map_of(Op op) {
  using enum cpu::Map;
  constexpr std::array kMaps = {add,      sub,  mul,   div,        maximum,    minimum,    plus,
                                times,    over, power, clamp,      open_clamp, leaky_relu, elu,
                                softplus, relu, silu,  gelu,       gelu_tanh,  sigmoid,    tanh,
                                exp,      log,  sqrt,  reciprocal, abs,        sin,        cos};
  static_assert(kMaps.size() == static_cast<int>(Op::detach) - static_cast<int>(Op::add));
  return kMaps[static_cast<int>(op) - static_cast<int>(Op::add)];
}

std::vector<cpu::ColumnRun> runs_of(const Pass& pass, const Term& term) {
  std::vector<std::int64_t> starts = {0};
  for (const int operand : term.operands)
    starts.push_back(starts.back() + pass.terms[operand].width);
  const std::vector<std::int64_t>& columns = term.columns;
  std::vector<cpu::ColumnRun> runs;
  for (std::int64_t to = 0; to < term.width; to += runs.back().count) {
    const auto end = std::upper_bound(starts.begin(), starts.end(), columns[to]);
    const bool repeats = to + 1 < term.width && columns[to + 1] == columns[to];
    const auto goes_on = [&](std::int64_t count) {
      const std::int64_t next = columns[to] + (repeats ? 0 : count);
      return to + count < term.width && columns[to + count] == next && next < *end;
    };
    std::int64_t count = 1;
    while (goes_on(count)) ++count;
    runs.push_back(
        {static_cast<int>(end - starts.begin()) - 1, repeats, columns[to] - end[-1], to, count});
  }
  return runs;
}

int lower_norm(Program& program, const Term& term, int x) {
  if (program[x].width == term.width) return program.map(cpu::Map::abs, {x});
  const int squares = program.fold(cpu::Fold::sum, program.power(x, 2), term.width, term.inner);
  const int norm = program.map(cpu::Map::sqrt, {squares});
  program.instructions[norm].norm_of = x;
  program.instructions[norm].inner = term.inner;
  return norm;
}

int lower_term(Program& program, const Pass& pass, const Term& term, std::vector<int> operands) {
  const int x = operands.empty() ? kNothing : operands[0];
  switch (term.op) {
    case Op::read:
      program.read(pass.tables[term.table], term.index);
      program.instructions.back().table_place = term.table;
      return program.size() - 1;
    case Op::arranged:
      return program.arrange(std::move(operands), runs_of(pass, term));
    case Op::product:
      if (term.bias != kNoTable)
        operands.push_back(program.read(pass.tables[term.bias], kFirstRow));
      return program.add({.kind = Kind::product,
                          .width = term.width,
                          .operands = std::move(operands),
                          .table = pass.tables[term.table],
                          .table_place = term.table,
                          .bias_place = term.bias});
    case Op::outer: {
      const int left = program.spread(x, term.width, 1);
      const int right = program.spread(operands[1], term.width, program[operands[1]].width);
      return program.map(cpu::Map::mul, {left, right});
    }
    case Op::dropped:
      return program.map(cpu::Map::mul, {x, program.add({.kind = Kind::factors,
                                                         .width = term.width,
                                                         .first = term.first,
                                                         .second = term.second,
                                                         .seed = term.seed,
                                                         .index = term.index})});
    case Op::sum:
      return program.fold(cpu::Fold::sum, x, term.width, term.inner);
    case Op::amax:
      return program.fold(cpu::Fold::max, x, term.width, term.inner);
    case Op::amin:
      return program.fold(cpu::Fold::min, x, term.width, term.inner);
    case Op::norm:
      return lower_norm(program, term, x);
    // The exponential is a step of its own, which the gradient reads too.
    case Op::softplus:
      return program.map(cpu::Map::softplus, {x, program.map(cpu::Map::decay, {x}, term.first)},
                         term.first, term.second);
    case Op::silu:
      return program.map(cpu::Map::silu, {x, program.map(cpu::Map::sigmoid, {x})});
    case Op::detach:
      return program.add({.kind = Kind::detached, .width = term.width, .operands = {x}});
    default:
      return program.add({.kind = Kind::map,
                          .width = term.width,
                          .operands = std::move(operands),
                          .map = map_of(term.op),
                          .first = term.first,
                          .second = term.second});
  }
}

}  // namespace

Lowered lowered(const Pass& pass) {
  Lowered result;
  result.program.instructions.reserve(4 * pass.terms.size());
  for (const Term& term : pass.terms) {
    std::vector<int> operands = term.operands;
    for (int& operand : operands) operand = result.of_term[operand];
    result.of_term.push_back(lower_term(result.program, pass, term, std::move(operands)));
  }
  return result;
}

Program forward_program(const Pass& pass, std::span<const Evaluated> out) {
  constexpr std::array kKinds = {Kind::store, Kind::sum, Kind::min, Kind::max, Kind::squares};
  auto [program, of_term] = lowered(pass);
  for (std::size_t i = 0; i < out.size(); ++i) {
    const Result& result = pass.results[i];
    const int index = index_of(pass, result.reduction);
    if (is_outer_sum(pass, result)) {
      const std::vector<int>& sides = pass.terms[result.term].operands;
      program.write(Kind::outer_sum, {of_term[sides[0]], of_term[sides[1]]}, out[i].values, index);
      continue;
    }
    const Kind kind = kKinds[static_cast<int>(result.reduction)];
    program.write(kind, {of_term[result.term]}, out[i].values, index);
    if (out[i].notes && kind > Kind::sum) program.instructions.back().notes = out[i].notes->data;
  }
  return std::move(program);
}

}  // namespace edgewise::passes
