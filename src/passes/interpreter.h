// One thread's registers, and its way through a task: every instruction on one block of edges,
// then the next block. Rows of tables are never copied. A value is a list of pointers to its rows.
#pragma once

#include <array>
#include <vector>

#include "passes/job.h"

namespace edgewise::passes {

template <typename T>
class Interpreter {
 public:
  explicit Interpreter(const Job<T>& job);

  void run(std::int64_t task);

 private:
  /// The rows that an index names, for the task's edges and one block more.
  struct Named {
    std::vector<std::int64_t> rows;
    std::int64_t least_rows;  // of the tables that go by it
  };

  /// Rows that lie anywhere, and so must be fetched ahead.
  struct Stream {
    int index;
    const void* data;
    std::int64_t stride;  // in bytes
    int pieces;
  };

  /// What is not zero in the block's value of `Kind::picks`.
  struct Picks {
    bool are_listed = false;  // or else the register has all of it
    std::int64_t count = 0;
    std::vector<std::int32_t> rows;
    std::vector<std::int32_t> columns;
    std::vector<T> values;
  };

  void lay_out_registers();
  void note_index(const Instruction& step, const Input& array, std::int64_t stride);
  void share_out_fetches();

  Named& named(int index) { return named_[index - kFirstRow]; }
  const std::int64_t* block_of(int index) { return named(index).rows.data() + offset_; }
  void name_rows(Range edges);
  void point_at_rows(std::int64_t count);
  void cut_segments();
  void list_fetches();

  cpu::RowsIn<T> in(int value) const { return lists_[value] + (moves_[value] ? offset_ : 0); }
  cpu::RowsIn<T> in(const Instruction& step, std::size_t which) const {
    return which < step.operands.size() ? in(step.operands[which]) : nullptr;
  }
  cpu::RowsOut<T> out(int value) const {
    return register_rows_.data() + std::int64_t{schedule_.register_of[value]} * block_edges_;
  }
  /// Null unless the instruction's first operand is picks that are listed.
  const Picks* listed(const Instruction& step) const;

  void execute(int number, cpu::Ahead ahead);
  void draw_factors(int number);
  void map(int number, cpu::Ahead ahead);
  void arrange(int number);
  void multiply(int number, cpu::RowsIn<T> x, cpu::RowsIn<T> addend, cpu::Ahead ahead);
  void product(int number, cpu::Ahead ahead);
  void own_product(int number, cpu::Ahead ahead);
  bool list_picks(int number);
  bool list_sole_winners(int number, int segment);
  bool list_ties(int number, int segment, std::int64_t most);
  void pick(int number);
  void store(int number);
  cpu::Segments aim_at_groups(int number);
  void reduce(int number, cpu::Ahead ahead);
  void sum_outer(int number, cpu::Ahead ahead);
  void sum_picks(int number, const Picks& picks);

  const Job<T>& job_;
  const Schedule& schedule_;
  const Program& program_;
  const cpu::PassKernels<T>& kernels_;
  const int block_edges_;

  AlignedVector<T> registers_;
  std::vector<T*> register_rows_;
  std::vector<Buffer<const T*>> read_rows_;  // for each read
  std::vector<Named> named_;
  std::vector<Stream> streams_;
  std::vector<const char*> fetches_;
  std::vector<int> fetches_by_;  // the end of each step's share
  // For each instruction.
  std::vector<cpu::RowsIn<T>> lists_;
  std::vector<std::uint8_t> moves_;  // whether its list covers the task, and not just a block
  std::vector<Picks> picks_;

  // The task, and the block.
  std::int64_t task_ = 0;
  std::int64_t first_edge_ = 0;
  std::int64_t offset_ = 0;
  int rows_ = 0;
  cpu::Segments by_target_ = {};
  std::array<int, kMostBlockEdges + 1> starts_;
  std::array<int, 2> whole_block_;

  // Scratch.
  std::array<T*, kMostBlockEdges> places_;
  std::array<T*, kMostBlockEdges> note_places_;
  std::array<T, kMostBlockEdges> sizes_;
  std::vector<cpu::RowsIn<T>> operands_;
};

extern template class Interpreter<float>;
extern template class Interpreter<double>;

}  // namespace edgewise::passes
