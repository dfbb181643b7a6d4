// Attention on some of a graph's edges, with the dropout that they would get in the whole graph.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "edgewise/attention.h"

namespace edgewise {

struct PartialAttention : Attention {
  /// For each edge, the number that dropout knows it by. Empty if that is its position.
  std::span<const std::int64_t> edge_ids = {};
};

void partial_attention(const Graph& graph, const PartialAttention& attention,
                       const AttentionResult<Output>& result,
                       Executor& executor = default_executor());

void partial_attention_backward(const Graph& graph, const PartialAttention& attention,
                                const AttentionResult<Input>& result, Input grad,
                                std::optional<Input> grad_weights,
                                const AttentionGradients& gradients,
                                Executor& executor = default_executor());

}  // namespace edgewise
