// A sample as it grows. Layer 0 is the seeds, and layer h + 1 the nodes that hop h finds. Within a
// layer the nodes are grouped by tree; unless the trees are disjoint, there is just one.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "edgewise/sampling.h"
#include "sampling/labels.h"
#include "sampling/picker.h"
#include "sampling/rows.h"
#include "sampling/times.h"

namespace edgewise {

/// What one sample needs only while it grows. The next one uses it again.
struct Workspace {
  std::vector<std::optional<DenseLabels>> dense;  // by node type, where it fits
  HashedLabels hashed;
  std::vector<std::vector<std::int64_t>> tree_starts;  // by node type: [layers, trees + 1]
  std::vector<std::vector<std::int64_t>> offsets;      // by relation: each target's first edge
  std::vector<RowSpan> spans;
  std::vector<Deadline> deadlines;  // by tree
};

/// The recyclers of the lists that a node type or a relation has in each sample.
struct ListMemory {
  explicit ListMemory(int spares) : ids(spares), other(spares) {}
  Recycler ids;
  Recycler other;
};

struct SampleMemory {
  std::vector<ListMemory> nodes;
  std::vector<ListMemory> edges;
};

class Growth {
 public:
  Growth(const SamplingGraph::State& graph, const SamplingOptions& options,
         const SampleMemory& memory, Workspace& workspace, Executor& executor);

  Sample grow(std::span<const Seeds> seeds, std::uint64_t random_seed, EdgeRooms rooms) &&;

 private:
  void plant(std::span<const Seeds> seeds);
  void set_deadlines(const Seeds& seeds);
  void draw(int relation, std::int64_t hop, std::uint64_t seed);
  void add_layer(int type, std::int64_t hop);
  void write_targets(int relation);

  // in subgraphs.cpp
  void induce(int relation);
  void add_reverses();

  /// Where each tree's nodes start within one layer, and where the last one's end.
  std::int64_t* tree_starts(int type, std::int64_t layer) const {
    return workspace_.tree_starts[type].data() + layer * (trees_ + 1);
  }

  /// Calls `body` with a table of the tree's nodes in the first `layers`, and room for `more`.
  template <typename Body>
  void with_labels(int type, std::int64_t tree, std::int64_t layers, std::int64_t more,
                   const Body& body) {
    if (workspace_.dense[type]) return body(*workspace_.dense[type]);
    std::int64_t count = more;
    for (std::int64_t layer = 0; layer < layers; ++layer) {
      count += tree_starts(type, layer)[tree + 1] - tree_starts(type, layer)[tree];
    }
    workspace_.hashed.forget(std::min(count, graph_.node_types[type].count));
    for (std::int64_t layer = 0; layer < layers; ++layer) {
      const std::int64_t* starts = tree_starts(type, layer);
      workspace_.hashed.remember(sample_.nodes[type].ids.data(), starts[tree], starts[tree + 1]);
    }
    body(workspace_.hashed);
  }

  const SamplingGraph::State& graph_;
  const SamplingOptions& options_;
  const SampleMemory& memory_;
  Workspace& workspace_;
  Executor& executor_;
  std::int64_t hops_;
  std::int64_t trees_ = 1;
  Sample sample_;
};

}  // namespace edgewise
