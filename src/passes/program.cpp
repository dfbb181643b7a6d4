#include "passes/program.h"

#include <utility>

namespace edgewise::passes {

int Program::add(Instruction instruction) {
  instructions.push_back(std::move(instruction));
  return size() - 1;
}

int Program::read(const Table& table, int index) {
  return add({.kind = Kind::read, .width = table.values.width, .index = index, .table = table});
}

int Program::zeros(std::int64_t width) {
  return read(Input(nullptr, DType::float32, 1, width), kFirstRow);
}

int Program::map(cpu::Map map, std::initializer_list<int> operands, double first, double second) {
  return add({.kind = Kind::map,
              .width = instructions[*operands.begin()].width,
              .operands = operands,
              .map = map,
              .first = first,
              .second = second});
}

int Program::power(int x, double exponent) {
  return exponent == 1 ? x : map(cpu::Map::power, {x}, exponent);
}

int Program::fold(cpu::Fold fold, int x, std::int64_t width, std::int64_t inner) {
  return add({.kind = Kind::fold, .width = width, .operands = {x}, .fold = fold, .inner = inner});
}

int Program::arrange(std::vector<int> operands, std::vector<cpu::ColumnRun> runs) {
  const std::int64_t width = runs.back().to + runs.back().count;
  const bool is_one_copy = operands.size() == 1 && runs.size() == 1 && !runs[0].repeats;
  if (is_one_copy && instructions[operands[0]].width == width) return operands[0];
  return add({.kind = Kind::arrange,
              .width = width,
              .operands = std::move(operands),
              .runs = std::move(runs)});
}

int Program::spread(int x, std::int64_t width, std::int64_t inner) {
  const std::int64_t depth = width / instructions[x].width;
  if (depth == 1) return x;
  const std::int64_t count = inner == 1 ? depth : inner;
  std::vector<cpu::ColumnRun> runs;
  for (std::int64_t to = 0; to < width; to += count) {
    runs.push_back({0, inner == 1, to / (depth * inner) * inner, to, count});
  }
  return arrange({x}, std::move(runs));
}

void Program::write(Kind kind, std::vector<int> operands, const Output& out, int index) {
  add({.kind = kind,
       .width = out.width,
       .operands = std::move(operands),
       .first = 1,
       .index = index,
       .out = out});
}

}  // namespace edgewise::passes
