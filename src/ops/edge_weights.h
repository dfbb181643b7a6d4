// Edge weights, brought into the order and dtype that the kernels read.
#pragma once

#include <memory>
#include <optional>

#include "edgewise/spmm.h"
#include "graph/kept_weights.h"
#include "graph/walk.h"
#include "ops/messages.h"

namespace edgewise {

/// weight[e] times the scales of e's ends, for the edges of `walk`, held in `storage` unless it is
/// the caller's array itself. Any factor may be absent, but a target scale needs a source scale.
/// `width` is the features' width.
SortedWeights sort_weights(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
                           const NodeScales& scales, std::int64_t width, Storage& storage,
                           Executor& executor);

/// The same, for as long as it lives. The graph keeps weights that it sees again and again, and
/// then they are only compared.
class WalkWeights {
 public:
  WalkWeights(const Graph& graph, const Walk& walk, const std::optional<Input>& weight,
              const NodeScales& scales, std::int64_t width, Executor& executor);
  WalkWeights(const WalkWeights&) = delete;
  WalkWeights& operator=(const WalkWeights&) = delete;
  ~WalkWeights();

  const SortedWeights& sorted() const { return sorted_; }

 private:
  KeptWeights& kept_;
  std::unique_ptr<KeptWeights::Entry> entry_;
  Storage storage_;
  SortedWeights sorted_;
};

}  // namespace edgewise
