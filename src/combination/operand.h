// The rows that a term multiplies, a block at a time.
#pragma once

#include <memory>
#include <vector>

#include "combination/lookahead.h"
#include "graph/index_array.h"
#include "ops/edge_weights.h"

namespace edgewise::combination {

/// Those of a block's rows that can be other than zero.
template <typename T>
struct BlockRows {
  int count = 0;
  ForEachRow<std::int32_t> places;  // in the block
  ForEachRow<const T*> rows;
};

template <typename T>
class Operand {
 public:
  Operand(const Term& term, std::int64_t rows, Executor& executor);

  /// The scratch elements that `read` needs.
  std::int64_t scratch_size() const;
  std::int64_t num_edges() const { return term_.neighbours ? offsets_.back() : 0; }

  /// An aggregate's rows go to their places in `scratch`, a padded stride apart.
  void read(Range block, T* scratch, BlockRows<T>& out) const;
  void announce(Range block, Lookahead& lookahead) const;

 private:
  void keep_live_edges(Executor& executor);
  void sum_hubs(Executor& executor);
  void pick(Range block, BlockRows<T>& out) const;
  void aggregate(Range block, T* scratch, BlockRows<T>& out) const;
  cpu::NeighbourSumArgs<T> sum_args() const;

  const Term& term_;
  std::int64_t rows_;

  std::span<const std::int64_t> offsets_;
  const std::int32_t* sources_ = nullptr;
  const T* weights_ = nullptr;
  const T* source_scale_ = nullptr;
  std::span<const std::int64_t> all_offsets_;  // with the edges from rows that are not live

  std::unique_ptr<WalkWeights> sorted_weights_;
  Buffer<std::int64_t> live_offsets_;
  IndexArray live_sources_;
  Buffer<T> live_weights_;

  Buffer<T> all_sums_;  // if SpMM has made them

  std::vector<std::int64_t> hubs_;
  std::vector<std::int64_t> first_pieces_;  // of each hub
  Buffer<T> pieces_;                        // a hub's first one ends up with its sum
};

extern template class Operand<float>;
extern template class Operand<double>;

}  // namespace edgewise::combination
