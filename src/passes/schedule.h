// The order of a program's instructions, their registers, and the sizes of blocks and tasks. None
// of it depends on the threads or the caches, since the cuts decide how sums are rounded.
#pragma once

#include "passes/program.h"

namespace edgewise::passes {

constexpr int kMostBlockEdges = 192;

struct Schedule {
  Program program;
  /// The instructions that some output needs: those that only point at rows, and the rest.
  std::vector<int> reads;
  std::vector<int> steps;
  std::vector<int> register_of;  // for each instruction
  std::vector<std::int64_t> register_widths;
  int block_edges;
  std::int64_t task_edges;  // a multiple of that
  std::int64_t edge_cost;   // in simple steps
};

/// Roughly the simple steps that an instruction takes for each edge.
std::int64_t cost_of(const Program& program, const Instruction& step);

Schedule scheduled(Program program, DType dtype);

}  // namespace edgewise::passes
