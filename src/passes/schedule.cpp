#include "passes/schedule.h"

#include <algorithm>
#include <numeric>

#include "runtime/parallel.h"

namespace edgewise::passes {
namespace {

constexpr std::int64_t kNarrowest = 8;  // what any row costs, in columns

bool is_map(const Instruction& step, cpu::Map map) {
  return step.kind == Kind::map && step.map == map;
}

/// Lets a sum multiply as it reads.
void absorb_factors(const Program& program, Instruction& sum) {
  if (const Instruction& x = program[sum.operands[0]];
      sum.kind == Kind::sum && is_map(x, cpu::Map::times) && x.first == -1) {
    sum.first = -1;
    sum.operands = x.operands;
  }
  if (const Instruction& x = program[sum.operands[0]]; is_map(x, cpu::Map::mul)) {
    sum.operands = x.operands;
  }
}

/// No choice here may depend on who reads a value: the backward pass must get the same bits again.
void simplify(Program& program) {
  for (Instruction& step : program.instructions) {
    for (int& x : step.operands) {
      if (program[x].kind == Kind::detached) x = program[x].operands[0];
    }
    if (step.kind == Kind::sum || (step.kind == Kind::fold && step.fold == cpu::Fold::sum)) {
      absorb_factors(program, step);
    } else if (is_map(step, cpu::Map::power)) {
      const int x = step.operands[0];
      if (step.first == 2) step = {Kind::map, step.width, {x, x}, cpu::Map::mul};
      if (step.first == 0.5) step.map = cpu::Map::sqrt;
      if (step.first == -1) step.map = cpu::Map::reciprocal;
    } else if (step.kind == Kind::arrange && step.runs.size() == 1 && !step.runs[0].repeats) {
      const cpu::ColumnRun run = step.runs[0];
      const Instruction& x = program[step.operands[run.operand]];
      if (x.kind != Kind::read) continue;
      step = x;
      if (x.table.values.data) step.table.values.data = x.table.values.at(0, run.from);
      step.width = step.table.values.width = run.count;
    }
  }
}

/// Each output is written as soon as its operands exist, which frees their registers.
void order_steps(Schedule& schedule) {
  const Program& program = schedule.program;
  std::vector<bool> is_needed(program.size());
  std::vector<std::pair<int, int>> order;
  for (int i = program.size() - 1; i >= 0; --i) {
    const Instruction& step = program[i];
    if (!step.writes() && !is_needed[i]) continue;
    for (const int x : step.operands) is_needed[x] = true;
    if (step.kind == Kind::read) {
      schedule.reads.push_back(i);
    } else {
      order.emplace_back(step.writes() ? std::ranges::max(step.operands) : i, i);
    }
  }
  std::ranges::sort(order);
  for (const auto& [after, step] : order) schedule.steps.push_back(step);
}

void allocate_registers(Schedule& schedule) {
  const Program& program = schedule.program;
  std::vector<int> last_reader(program.size(), kNothing);
  for (const int i : schedule.steps) {
    for (const int x : program[i].operands) last_reader[x] = i;
  }
  schedule.register_of.assign(program.size(), kNothing);
  std::vector<int> spare;
  for (const int i : schedule.steps) {
    const Instruction& step = program[i];
    const auto release = [&] {
      for (const int x : step.operands) {
        if (last_reader[x] != i || schedule.register_of[x] == kNothing) continue;
        last_reader[x] = kNothing;
        spare.push_back(schedule.register_of[x]);
      }
    };
    if (step.kind == Kind::map) release();  // It can work in place.
    if (!step.writes()) {
      const auto found = std::find_if(spare.rbegin(), spare.rend(), [&](int each) {
        return schedule.register_widths[each] == step.width;
      });
      if (found == spare.rend()) {
        schedule.register_of[i] = static_cast<int>(schedule.register_widths.size());
        schedule.register_widths.push_back(step.width);
      } else {
        schedule.register_of[i] = *found;
        spare.erase(std::next(found).base());
      }
    }
    release();
  }
}

void choose_sizes(Schedule& schedule, std::int64_t item_bytes) {
  constexpr std::int64_t kFirstLevel = 24 << 10;
  constexpr std::int64_t kSecondLevel = 256 << 10;
  constexpr std::int64_t kStagedInTask = 128 << 10;
  constexpr std::int64_t kMostTaskEdges = 1024;
  constexpr std::int64_t kLargeMatrix = 2048;
  constexpr std::int64_t kTile = 6;

  const Program& program = schedule.program;
  std::int64_t columns = kNarrowest;
  std::int64_t staged = 1;
  std::int64_t matrix = 0;
  for (const std::int64_t width : schedule.register_widths) columns += std::max(width, kNarrowest);
  for (const int i : schedule.reads) {
    const int index = program[i].index;
    if (index != kFirstRow && index != kByTarget) columns += std::max(program[i].width, kNarrowest);
  }
  for (const int i : schedule.steps) {
    const Instruction& step = program[i];
    schedule.edge_cost += cost_of(program, step);
    if (step.kind == Kind::scatter) staged += step.width;
    if (step.kind == Kind::product) matrix = std::max(matrix, step.table.values.size());
    if (step.kind == Kind::outer_sum) matrix = std::max(matrix, step.width);
  }
  // A large matrix is read once for each block, so it needs longer ones.
  const std::int64_t bytes = columns * item_bytes;
  const std::int64_t least = matrix >= kLargeMatrix ? 16 * kTile : 4 * kTile;
  std::int64_t edges = std::clamp<std::int64_t>(kFirstLevel / bytes, least, kMostBlockEdges);
  edges = std::max(std::min(edges, kSecondLevel / bytes) / kTile, std::int64_t{1}) * kTile;
  schedule.block_edges = static_cast<int>(edges);
  // Likewise its gradient, for each task.
  const std::int64_t task =
      std::min(kMostTaskEdges, std::max(kStagedInTask, 16 * matrix) / (staged * item_bytes));
  schedule.task_edges = std::max<std::int64_t>(task / edges, 1) * edges;
}

}  // namespace

std::int64_t cost_of(const Program& program, const Instruction& step) {
  constexpr std::int64_t kSlowMap = 6;
  const std::int64_t width = std::max(step.width, kNarrowest);
  switch (step.kind) {
    case Kind::map:
      return step.map >= cpu::Map::power ? kSlowMap * width : width;
    case Kind::product:
    case Kind::own_product:
    case Kind::own_dots:
      return width * ceil_div(program[step.operands[0]].width, 2);
    case Kind::fold:
      return std::max(program[step.operands[0]].width, kNarrowest);
    default:
      return width;
  }
}

Schedule scheduled(Program program, DType dtype) {
  simplify(program);
  Schedule schedule = {};
  schedule.program = std::move(program);
  order_steps(schedule);
  allocate_registers(schedule);
  choose_sizes(schedule, size_of(dtype));
  return schedule;
}

}  // namespace edgewise::passes
