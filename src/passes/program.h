// A pass as instructions. Its terms are checked, lowered, perhaps differentiated, and scheduled.
#pragma once

#include <initializer_list>
#include <vector>

#include "edgewise/passes.h"
#include "kernels/cpu/pass_kernels.h"

namespace edgewise::passes {

constexpr std::string_view kPass = "pass";
constexpr int kNothing = -1;

enum class Kind : std::uint8_t {
  read,      // `table` by `index`; zeros if it has no data
  detached,  // its operand
  factors,   // dropout's
  map,
  arrange,
  collect,
  fold,         // of x, or of x and its factors
  product,      // x and perhaps what to add, with `table`
  own_product,  // x, times a matrix that each edge has as its second operand
  own_dots,     // likewise, with that matrix transposed
  // `Map::winners` of a product with `table`: the gradient, the extreme, its note, x and any bias.
  // It is nearly all zeros, so where it can it only lists the rest, and the product is not needed.
  picks,
  // The rest give no value, but write to `out`, by `index`.
  store,
  scatter,
  sum,  // of x, or of x and its factors, times `first`
  min,
  max,
  squares,
  outer_sum,
};

struct Instruction {
  Kind kind;
  std::int64_t width;
  std::vector<int> operands = {};
  cpu::Map map = {};
  cpu::Fold fold = {};
  double first = 0;
  double second = 0;
  std::int64_t inner = 1;
  std::uint64_t seed = 0;
  std::vector<cpu::ColumnRun> runs = {};
  int index = kByEdge;
  Table table = {};
  bool is_by_input = false;  // whether a product's table is [the operand's width, width]
  Output out = {};
  void* notes = nullptr;
  /// For the gradient: the places of its tables; and for a norm, what it is the norm of.
  int table_place = kNoTable;
  int bias_place = kNoTable;
  int norm_of = kNothing;

  bool writes() const { return kind >= Kind::store; }
  bool reduces() const { return kind >= Kind::sum; }
};

/// An operand is the number of an earlier instruction.
struct Program {
  std::vector<Instruction> instructions;

  const Instruction& operator[](int number) const { return instructions[number]; }
  int size() const { return static_cast<int>(instructions.size()); }

  int add(Instruction instruction);
  int read(const Table& table, int index);
  int zeros(std::int64_t width);
  int map(cpu::Map map, std::initializer_list<int> operands, double first = 0, double second = 0);
  int power(int x, double exponent);
  int fold(cpu::Fold fold, int x, std::int64_t width, std::int64_t inner);
  int arrange(std::vector<int> operands, std::vector<cpu::ColumnRun> runs);
  /// The transpose of a fold's sum.
  int spread(int x, std::int64_t width, std::int64_t inner);
  void write(Kind kind, std::vector<int> operands, const Output& out, int index);
};

/// Both take arguments that have been checked.
Program forward_program(const Pass& pass, std::span<const Evaluated> out);

struct Backward {
  Program program;
  std::vector<bool> is_written;  // for each table
};
Backward backward_program(const Pass& pass, std::span<const Feedback> feedback,
                          std::span<const std::optional<Output>> gradients);

/// The program that computes every term, and the number of each term's instruction.
struct Lowered {
  Program program;
  std::vector<int> of_term;
};
Lowered lowered(const Pass& pass);

/// By which index a result's rows go.
inline int index_of(const Pass& pass, Reduction reduction) {
  if (reduction == Reduction::each) return kByEdge;
  return pass.graph ? kByTarget : kFirstRow;
}

/// Whether it is summed as a small product for each target, which never stores the term.
inline bool is_outer_sum(const Pass& pass, const Result& result) {
  return result.reduction == Reduction::sum && pass.terms[result.term].op == Op::outer;
}

}  // namespace edgewise::passes
