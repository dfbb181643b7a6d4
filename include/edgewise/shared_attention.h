// GAT's attention where all heads weight the same rows. Attention is linear in its values, so a
// layer may multiply by each head's matrix afterwards, once for each target and not each source.
#pragma once

#include <optional>

#include "edgewise/partial_attention.h"

namespace edgewise {

/// out[h, t] = sum, over the edges from s to t, of softmax(scores)[h] * value[s]. The score must be
/// `gat`. `out` holds a [targets, value.width] matrix for each head, and `normalizers` is
/// [targets, 2 * heads].
void shared_attention(const Graph& graph, const PartialAttention& attention, Output out,
                      Output normalizers, Executor& executor = default_executor());

/// Each in the shape of its input. Only `value` needs the graph's transpose.
struct SharedAttentionGradients {
  Output query;
  Output key;
  std::optional<Output> value = std::nullopt;
  std::optional<Output> edge = std::nullopt;
};

void shared_attention_backward(const Graph& graph, const PartialAttention& attention,
                               Input normalizers, Input grad,
                               const SharedAttentionGradients& gradients,
                               Executor& executor = default_executor());

}  // namespace edgewise
