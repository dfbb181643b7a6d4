#include "sampling/growth.h"

#include <algorithm>
#include <numeric>

#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"
#include "sampling/hop.h"

namespace edgewise {
namespace {

/// Never shrinks, since growing again would write zeros.
template <typename T>
T* room_for(std::vector<T>& values, std::int64_t count) {
  if (std::ssize(values) < count) values.resize(count);
  return values.data();
}

void check_node_count(std::int64_t count) {
  require(count <= kMostLabels, "sample: there could be ", count, " nodes of one type, but the ",
          "most is ", kMostLabels);
}

}  // namespace

Growth::Growth(const SamplingGraph::State& graph, const SamplingOptions& options,
               const SampleMemory& memory, Workspace& workspace, Executor& executor)
    : graph_(graph),
      options_(options),
      memory_(memory),
      workspace_(workspace),
      executor_(executor),
      hops_(options.fanouts.empty() ? 0 : std::ssize(options.fanouts[0])) {
  sample_.nodes.resize(graph.node_types.size());
  sample_.edges.resize(graph.relations.size());
}

Sample Growth::grow(std::span<const Seeds> seeds, std::uint64_t random_seed, EdgeRooms rooms) && {
  const auto types = static_cast<int>(graph_.node_types.size());
  const auto relations = static_cast<int>(graph_.relations.size());
  for (std::size_t i = 0; i < std::min(rooms.size() / 2, sample_.edges.size()); ++i) {
    sample_.edges[i].ends.block = Block(rooms[2 * i]);
    sample_.edges[i].ids.block = Block(rooms[2 * i + 1]);
  }
  plant(seeds);
  for (std::int64_t hop = 0; hop < hops_; ++hop) {
    for (int i = 0; i < relations; ++i) draw(i, hop, random_bits(random_seed, hop));
    for (int type = 0; type < types; ++type) add_layer(type, hop);
  }
  for (int i = 0; i < relations; ++i) {
    if (options_.subgraph == Subgraph::induced) induce(i);
    write_targets(i);
  }
  if (options_.subgraph == Subgraph::bidirectional) add_reverses();
  if (options_.subgraph != Subgraph::directional) {
    for (SampledEdges& edges : sample_.edges) edges.per_hop.clear();
  }
  return std::move(sample_);
}

void Growth::plant(std::span<const Seeds> seeds) {
  if (options_.disjoint) {
    trees_ = 0;
    for (const Seeds& part : seeds) trees_ += part.nodes.size();
  }
  for (std::size_t type = 0; type < sample_.nodes.size(); ++type) {
    workspace_.tree_starts[type].assign((hops_ + 1) * (trees_ + 1), 0);
    if (workspace_.dense[type]) workspace_.dense[type]->forget();
    sample_.nodes[type].per_hop = {0};
  }
  for (std::vector<std::int64_t>& offsets : workspace_.offsets) room_for(offsets, 1)[0] = 0;
  workspace_.deadlines.clear();

  std::int64_t first_tree = 0;
  for (const Seeds& part : seeds) {
    const std::int64_t count = part.nodes.size();
    check_node_count(count);
    SampledNodes& nodes = sample_.nodes[part.type];
    nodes.ids.reserve(count, memory_.nodes[part.type].ids);
    part.nodes.visit([&](const auto* ids) { std::copy_n(ids, count, nodes.ids.data()); });
    nodes.per_hop[0] = nodes.ids.size = count;
    check_bounds("sample", "seeds", nodes.ids.span(), graph_.node_types[part.type].count,
                 executor_);
    if (workspace_.dense[part.type])
      workspace_.dense[part.type]->remember(nodes.ids.data(), 0, count);
    if (graph_.is_temporal) set_deadlines(part);
    std::int64_t* starts = tree_starts(part.type, 0);
    starts[trees_] = count;
    if (!options_.disjoint) continue;
    nodes.trees.reserve(count, memory_.nodes[part.type].other);
    nodes.trees.size = count;
    std::iota(nodes.trees.data(), nodes.trees.data() + count, first_tree);
    for (std::int64_t tree = first_tree; tree < trees_; ++tree) {
      starts[tree] = std::min(tree - first_tree, count);
    }
    first_tree += count;
  }
}

void Growth::set_deadlines(const Seeds& seeds) {
  const StoredNodes& type = graph_.node_types[seeds.type];
  const auto ids = sample_.nodes[seeds.type].ids.span();
  if (seeds.times) {
    check_times("seed times", *seeds.times, std::ssize(ids));
    for (std::int64_t i = 0; i < std::ssize(ids); ++i) {
      workspace_.deadlines.emplace_back(*seeds.times, i);
    }
    return;
  }
  require(type.has_times, "sample: the seeds need times, since their nodes have none");
  for (const std::int64_t id : ids) {
    workspace_.deadlines.emplace_back(type.times[id], type.has_float_times);
  }
}

void Growth::draw(int number, std::int64_t hop_number, std::uint64_t seed) {
  const StoredRelation& relation = graph_.relations[number];
  const SampledNodes& targets = sample_.nodes[relation.target_type];
  const std::int64_t count = targets.per_hop[hop_number];
  const std::int64_t first = targets.ids.size - count;
  const std::int64_t sources = graph_.node_types[relation.source_type].count;
  const Hop hop = {.rows = relation.drawable,
                   .options = options_,
                   .fanout = options_.fanouts[number][hop_number],
                   .nodes = targets.ids.span().subspan(first),
                   .trees = options_.disjoint ? targets.trees.data() + first : nullptr,
                   .deadlines = workspace_.deadlines.data(),
                   .lots = options_.labor ? relation.lots(sources, executor_).data() : nullptr,
                   // Relations that leave one node type share their lots.
                   .seed = random_bits(seed, options_.labor ? relation.source_type : number)};
  std::int64_t* offsets = room_for(workspace_.offsets[number], first + count + 1) + first;
  RowSpan* spans = room_for(workspace_.spans, count);
  find_rows(hop, spans, offsets, executor_);

  SampledEdges& edges = sample_.edges[number];
  const std::int64_t total = offsets[count];
  edges.ids.reserve(total, memory_.edges[number].ids);
  edges.ends.reserve(2 * total, memory_.edges[number].other);
  draw_edges(hop, spans, offsets, edges.ends.data(), edges.ids.data(), executor_);
  edges.per_hop.push_back(total - edges.ids.size);
  edges.ends.size = edges.ids.size = total;
}

void Growth::add_layer(int type, std::int64_t hop) {
  struct Drawn {
    std::int64_t* sources;
    const std::int64_t* offsets;
    const std::int64_t* tree_starts;

    std::span<std::int64_t> of(std::int64_t tree) const {
      return {sources + offsets[tree_starts[tree]], sources + offsets[tree_starts[tree + 1]]};
    }
  };
  std::vector<Drawn> drawn;
  SampledNodes& nodes = sample_.nodes[type];
  const std::int64_t before = nodes.ids.size;
  std::int64_t most_new = 0;
  for (std::size_t i = 0; i < graph_.relations.size(); ++i) {
    const StoredRelation& relation = graph_.relations[i];
    if (relation.source_type != type || sample_.edges[i].per_hop[hop] == 0) continue;
    drawn.push_back({sample_.edges[i].ends.data(), workspace_.offsets[i].data(),
                     tree_starts(relation.target_type, hop)});
    most_new += sample_.edges[i].per_hop[hop];
  }
  if (!options_.disjoint) most_new = std::min(most_new, graph_.node_types[type].count);
  check_node_count(before + most_new);
  nodes.ids.reserve(before + most_new + 1, memory_.nodes[type].ids);
  if (options_.disjoint) nodes.trees.reserve(before + most_new, memory_.nodes[type].other);

  std::int64_t* starts = tree_starts(type, hop + 1);
  std::int64_t size = before;
  for (std::int64_t tree = 0; tree < trees_; ++tree) {
    starts[tree] = size;
    std::int64_t edges = 0;
    for (const Drawn& part : drawn) edges += std::ssize(part.of(tree));
    if (edges == 0) continue;
    with_labels(type, tree, hop + 1, edges, [&](auto& labels) {
      for (const Drawn& part : drawn) {
        const std::span sources = part.of(tree);
        size = labels.relabel(sources.data(), std::ssize(sources), nodes.ids.data(), size);
      }
    });
    if (options_.disjoint)
      std::fill(nodes.trees.data() + starts[tree], nodes.trees.data() + size, tree);
  }
  starts[trees_] = nodes.ids.size = size;
  if (options_.disjoint) nodes.trees.size = size;
  nodes.per_hop.push_back(size - before);
}

void Growth::write_targets(int relation) {
  SampledEdges& edges = sample_.edges[relation];
  const std::int64_t count = edges.ids.size;
  if (count == 0) return;
  const SampledNodes& targets = sample_.nodes[graph_.relations[relation].target_type];
  const std::int64_t rows =
      targets.ids.size - (options_.subgraph == Subgraph::induced ? 0 : targets.per_hop.back());
  const auto offsets = std::span(workspace_.offsets[relation]).first(rows + 1);
  edges.ends.reserve(2 * count, memory_.edges[relation].other);
  edges.ends.size = 2 * count;
  parallel_for(executor_, count, kGrain, [&](std::int64_t begin, std::int64_t end) {
    expand_offsets(offsets, begin, end, edges.ends.data() + count + begin);
  });
}

}  // namespace edgewise
