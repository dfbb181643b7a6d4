#include "passes/schedule.h"

#include <algorithm>
#include <array>
#include <limits>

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
    } else if (is_map(step, cpu::Map::power) && step.first == 2) {
      step.map = cpu::Map::mul;
      step.operands = {step.operands[0], step.operands[0]};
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

/// How often each value is read on the way to an output.
std::vector<int> count_readers(const Program& program) {
  std::vector<int> readers(program.size());
  for (int i = program.size() - 1; i >= 0; --i) {
    if (!program[i].writes() && readers[i] == 0) continue;
    for (const int x : program[i].operands) ++readers[x];
  }
  return readers;
}

/// Lets an addition take in the ops around it. That changes no bit, so it may depend on the
/// readers.
void fuse_additions(Program& program) {
  using cpu::Map;
  const std::vector<int> readers = count_readers(program);
  const auto is_lone = [&](int x, Map map) { return readers[x] == 1 && is_map(program[x], map); };
  const auto fuse = [&](Instruction& step, Map map, int inner, std::span<const int> rest) {
    std::vector<int> operands = program[inner].operands;
    operands.insert(operands.end(), rest.begin(), rest.end());
    step = {Kind::map, step.width, std::move(operands),
            map,       {},         -std::numeric_limits<double>::infinity(),
            -0.0};
  };
  for (Instruction& step : program.instructions) {
    if (is_map(step, Map::relu)) {
      const int x = step.operands[0];
      if (is_lone(x, Map::add)) fuse(step, Map::floored_add, x, {});
      for (const Map map : {Map::add_add, Map::mul_add, Map::sub_mul_add}) {
        if (is_lone(x, map)) fuse(step, map, x, {});
      }
      step.first = 0;
    }
    for (int side = 0; side < 2 && is_map(step, Map::add); ++side) {
      const int x = step.operands[side];
      const int other = step.operands[1 - side];
      if (readers[x] == 1 && program[x].kind == Kind::product && program[x].operands.size() == 1 &&
          program[program[x].operands[0]].kind != Kind::picks) {
        step = program[x];
        step.operands.push_back(other);
      } else if (is_lone(x, Map::add)) {
        fuse(step, Map::add_add, x, std::array{other});
      } else if (is_lone(x, Map::mul) && is_lone(program[x].operands[0], Map::sub)) {
        fuse(step, Map::sub_mul_add, program[x].operands[0],
             std::array{program[x].operands[1], other});
      } else if (is_lone(x, Map::mul)) {
        fuse(step, Map::mul_add, x, std::array{other});
      }
    }
  }
}

/// Each output is written as soon as its operands exist, which frees their registers.
void order_steps(Schedule& schedule) {
  const Program& program = schedule.program;
  const std::vector<int> readers = count_readers(program);
  std::vector<std::pair<int, int>> order;
  for (int i = 0; i < program.size(); ++i) {
    const Instruction& step = program[i];
    if (step.writes()) {
      order.emplace_back(std::ranges::max(step.operands), i);
    } else if (readers[i] > 0 && step.kind == Kind::read) {
      schedule.reads.push_back(i);
    } else if (readers[i] > 0) {
      order.emplace_back(i, i);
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
  constexpr std::int64_t kTile = cpu::kPiecesInBatch;  // and the rows of a product's tile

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
  fuse_additions(program);
  Schedule schedule = {};
  schedule.program = std::move(program);
  order_steps(schedule);
  allocate_registers(schedule);
  choose_sizes(schedule, size_of(dtype));
  return schedule;
}

}  // namespace edgewise::passes
