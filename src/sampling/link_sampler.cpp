#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "edgewise/links.h"
#include "edgewise/sort.h"
#include "graph/index_scan.h"
#include "sampling/node_pool.h"

namespace edgewise {
namespace {

/// The ends of the links on one side, or on both if they have one node type.
struct Ends {
  std::vector<std::int64_t> nodes;
  std::vector<std::int64_t> links;  // the number of the link that each belongs to
};

void append_ends(Ends& ends, Indices positives, const std::optional<NodePool>& pool,
                 std::int64_t negatives, const std::optional<Input>& times, RandomStream random) {
  const std::int64_t count = positives.size();
  for (std::int64_t i = 0; i < count + (pool ? negatives : 0); ++i) {
    const std::int64_t link = i % count;
    std::optional<Deadline> deadline;
    if (times) deadline.emplace(*times, link);
    ends.nodes.push_back(i < count ? positives[i] : pool->draw(deadline, random));
    ends.links.push_back(link);
  }
}

/// Sorts the nodes and drops their repeats, and writes where each of them went.
void keep_unique(std::vector<std::int64_t>& nodes, std::int64_t* places, Executor& executor) {
  std::vector<std::int64_t> sorted(nodes.size());
  std::vector<std::int64_t> order(nodes.size());
  index_sort(nodes, sorted.data(), order.data(), executor);
  nodes.clear();
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    if (i == 0 || sorted[i] != sorted[i - 1]) nodes.push_back(sorted[i]);
    places[order[i]] = std::ssize(nodes) - 1;
  }
}

/// The bits of the times at `links`.
std::vector<std::int64_t> times_at(const Input& times, const std::vector<std::int64_t>& links) {
  std::vector<std::int64_t> bits(links.size());
  for (std::size_t i = 0; i < links.size(); ++i) {
    std::memcpy(&bits[i], static_cast<const char*>(times.data) + 8 * links[i], 8);
  }
  return bits;
}

}  // namespace

struct LinkSampler::State {
  NeighborSampler sampler;
  std::array<int, 2> types;
  double amount;
  Recycler link_ends;
  std::array<std::optional<NodePool>, 2> pools = {};
};

LinkSampler::LinkSampler(NeighborSampler sampler, int source_type, int target_type,
                         const Negatives& negatives) {
  const Recycler memory(sampler.options().spares);
  State state = {std::move(sampler), {source_type, target_type}, negatives.amount, memory};
  const auto& types = state.sampler.graph().state().node_types;
  for (const int type : state.types) {
    require<std::out_of_range>(type >= 0 && type < std::ssize(types),
                               "sample: the links have node ", "type ", type, ", but there are ",
                               types.size());
  }
  if (negatives.mode == NegativeMode::none) {
    state.amount = 0;
  } else {
    const bool is_binary = negatives.mode == NegativeMode::binary;
    require(state.amount > 0 && std::isfinite(state.amount) &&
                (is_binary || state.amount == std::floor(state.amount)),
            "sample: the amount of negatives is ", state.amount, ", but it must be a positive ",
            is_binary ? "number" : "integer");
    if (is_binary) state.pools[0].emplace(types[source_type], negatives.source_weights);
    state.pools[1].emplace(types[target_type], negatives.target_weights);
  }
  state_ = std::make_shared<State>(std::move(state));
}

Sample LinkSampler::sample(Indices sources, Indices targets, const std::optional<Input>& times,
                           std::uint64_t random_seed, Executor& executor, EdgeRooms rooms) const {
  const auto& [sampler, types, amount, memory, pools] = *state_;
  const std::int64_t count = sources.size();
  require(targets.size() == count, "sample: there are ", count, " sources, but ", targets.size(),
          " targets");
  check_bounds("sample", "links[0]", sources, sampler.graph().num_nodes(types[0]), executor);
  check_bounds("sample", "links[1]", targets, sampler.graph().num_nodes(types[1]), executor);
  require(times || !sampler.graph().state().is_temporal,
          "sample: the links need times, since the graph has them");
  if (times) check_times("link times", *times, count);
  const double wanted = std::ceil(static_cast<double>(count) * amount);
  require_memory("sample", 96 * wanted);
  const auto negatives = static_cast<std::int64_t>(wanted);

  std::vector<Ends> sides(types[0] == types[1] ? 1 : 2);
  append_ends(sides.front(), sources, pools[0], negatives, times, RandomStream(random_seed, 0));
  append_ends(sides.back(), targets, pools[1], negatives, times, RandomStream(random_seed, 1));

  IdList places;
  places.reserve(2 * (count + negatives), memory);
  std::vector<Seeds> seeds;
  std::array<std::vector<std::int64_t>, 2> seed_times;
  std::vector<std::int64_t> link_of_tree;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    auto& [nodes, links] = sides[i];
    std::int64_t* own_places = places.data() + places.size;
    places.size += std::ssize(nodes);
    if (sampler.options().disjoint) {
      std::iota(own_places, own_places + nodes.size(), std::int64_t{0});
      link_of_tree.insert(link_of_tree.end(), links.begin(), links.end());
    } else {
      keep_unique(nodes, own_places, executor);
    }
    seeds.push_back({types[i], nodes});
    if (!times) continue;
    seed_times[i] = times_at(*times, links);
    seeds.back().times = Input(seed_times[i].data(), times->dtype, std::ssize(links), 1);
  }

  Sample sample = sampler.sample(seeds, random_bits(random_seed, 2), executor, rooms);
  for (const SampledNodes& nodes : sample.nodes) {
    std::int64_t* trees = nodes.trees.data();
    for (std::int64_t i = 0; i < nodes.trees.size; ++i) trees[i] = link_of_tree[trees[i]];
  }
  sample.link_ends = std::move(places);
  return sample;
}

}  // namespace edgewise
