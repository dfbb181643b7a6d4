#include <algorithm>
#include <numeric>

#include "runtime/message.h"
#include "runtime/shelf.h"
#include "sampling/growth.h"

namespace edgewise {
namespace {

void check_fanouts(const SamplingGraph::State& graph, const SamplingOptions& options) {
  require(options.fanouts.size() == graph.relations.size(), "sample: there are fan-outs for ",
          options.fanouts.size(), " relations, but the graph has ", graph.relations.size());
  for (std::size_t i = 0; i < graph.relations.size(); ++i) {
    require(options.fanouts[i].size() == options.fanouts[0].size(),
            "sample: every relation must have the same number of hops");
    for (const std::int64_t fanout : options.fanouts[i]) {
      require(fanout >= -1, "sample: a fan-out is ", fanout, ", but it must be -1 or more");
      if (!options.replace) continue;
      require_memory("sample", 24 * static_cast<double>(fanout));
      require(fanout <= kMostLabels, "sample: a fan-out is ", fanout, ", but with replacement it ",
              "must be at most ", kMostLabels);
    }
    require(!options.numbers_by_place ||
                (options.subgraph == Subgraph::directional && !graph.relations[i].weightless),
            "sample: only a directional subgraph, with no weight 0, can be numbered by place");
    const Rows& rows = graph.relations[i].drawable;
    require(!(options.most_recent && rows.has_times && rows.has_weights),
            "sample: edges cannot be drawn by weight, and also be the most recent ones");
  }
}

void settle_mirrors(const SamplingGraph::State& graph, std::vector<int>& mirrors) {
  const auto& relations = graph.relations;
  if (mirrors.empty()) {
    for (int i = 0; i < std::ssize(relations); ++i) {
      mirrors.push_back(relations[i].source_type == relations[i].target_type ? i : -1);
    }
  }
  require(mirrors.size() == relations.size(), "sample: there are ", mirrors.size(),
          " mirrors, but ", relations.size(), " relations");
  for (std::size_t i = 0; i < relations.size(); ++i) {
    const int mirror = mirrors[i];
    require(mirror == -1 || (mirror >= 0 && mirror < std::ssize(relations) &&
                             relations[mirror].source_type == relations[i].target_type &&
                             relations[mirror].target_type == relations[i].source_type),
            "sample: the mirror of relation ", i, " is ", mirror, ", which does not lead back");
  }
}

void check_seeds(const SamplingGraph::State& graph, std::span<const Seeds> seeds) {
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const int type = seeds[i].type;
    require<std::out_of_range>(type >= 0 && type < std::ssize(graph.node_types),
                               "sample: the seeds have node type ", type, ", but there are ",
                               graph.node_types.size());
    require(std::ranges::count(seeds.first(i), type, &Seeds::type) == 0, "sample: node type ", type,
            " has two lists of seeds");
    require(graph.is_temporal || !seeds[i].times,
            "sample: the seeds have times, but the graph has none");
  }
}

std::unique_ptr<Workspace> new_workspace(const SamplingGraph::State& graph,
                                         const SamplingOptions& options) {
  auto workspace = std::make_unique<Workspace>();
  workspace->dense.resize(graph.node_types.size());
  workspace->tree_starts.resize(graph.node_types.size());
  workspace->offsets.resize(graph.relations.size());
  std::int64_t entries_left = options.disjoint ? -1 : options.dense_bytes / 4;
  for (std::size_t type = 0; type < graph.node_types.size(); ++type) {
    const std::int64_t count = graph.node_types[type].count;
    if (count > entries_left) continue;
    workspace->dense[type].emplace(count);
    entries_left -= count;
  }
  return workspace;
}

}  // namespace

struct NeighborSampler::State {
  SamplingGraph graph;
  SamplingOptions options;
  SampleMemory memory;
  Shelf<Workspace> workspaces;

  State(SamplingGraph graph, SamplingOptions options)
      : graph(std::move(graph)), options(std::move(options)), workspaces(this->options.spares) {}
};

NeighborSampler::NeighborSampler(SamplingGraph graph, SamplingOptions options)
    : state_(std::make_shared<State>(std::move(graph), std::move(options))) {
  const SamplingGraph::State& stored = state_->graph.state();
  SamplingOptions& settled = state_->options;
  check_fanouts(stored, settled);
  settle_mirrors(stored, settled.mirrors);
  settled.disjoint |= stored.is_temporal;
  while (state_->memory.nodes.size() < stored.node_types.size()) {
    state_->memory.nodes.emplace_back(settled.spares);
  }
  while (state_->memory.edges.size() < stored.relations.size()) {
    state_->memory.edges.emplace_back(settled.spares);
  }
}

const SamplingGraph& NeighborSampler::graph() const { return state_->graph; }
const SamplingOptions& NeighborSampler::options() const { return state_->options; }

Sample NeighborSampler::sample(std::span<const Seeds> seeds, std::uint64_t random_seed,
                               Executor& executor, EdgeRooms rooms) const {
  const SamplingGraph::State& graph = state_->graph.state();
  check_seeds(graph, seeds);
  std::unique_ptr<Workspace> workspace = state_->workspaces.take();
  if (!workspace) workspace = new_workspace(graph, state_->options);
  Sample sample = Growth(graph, state_->options, state_->memory, *workspace, executor)
                      .grow(seeds, random_seed, rooms);
  state_->workspaces.put(std::move(workspace));
  return sample;
}

}  // namespace edgewise
