#include <algorithm>
#include <vector>

#include "edgewise/subgraphs.h"
#include "graph/index_scan.h"
#include "sampling/labels.h"
#include "sampling/picker.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "ego_networks";

struct Network {
  std::vector<std::int64_t> nodes;
  std::vector<std::int64_t> row_ends;
  std::vector<std::int64_t> columns;
  std::vector<std::int64_t> positions;
};

class Grower {
 public:
  Grower(const Pattern& graph, const EgoOptions& options) : graph_(kOp, graph), options_(options) {}

  /// Each node draws its neighbours once, when it is first reached.
  std::vector<std::int64_t> reach(std::int64_t root, std::uint64_t seed) {
    std::vector<std::int64_t> nodes = {root};
    std::int64_t done = 0;
    for (std::int64_t hop = 0; hop < options_.depth && done < std::ssize(nodes); ++hop) {
      const std::int64_t size = std::ssize(nodes);
      drawn_.clear();
      for (; done < size; ++done) {
        const RowSpan row = graph_.row(nodes[done]);
        // A short row is taken whole, even with replacement.
        picker_.for_each(row, options_.fanout, options_.replace && row.size > options_.fanout,
                         RandomStream(seed, done),
                         [&](std::int64_t at) { drawn_.push_back(graph_.column(at)); });
      }
      nodes.resize(size + drawn_.size() + 1);
      labels_.forget(std::ssize(nodes));
      labels_.remember(nodes.data(), 0, size);
      nodes.resize(labels_.relabel(drawn_.data(), std::ssize(drawn_), nodes.data(), size));
    }
    std::ranges::sort(nodes);
    return nodes;
  }

  Network induce(std::vector<std::int64_t> nodes) {
    Network network = {std::move(nodes), {}, {}, {}};
    // A sparse table, since most searches fail.
    labels_.forget(4 * std::ssize(network.nodes));
    labels_.remember(network.nodes.data(), 0, std::ssize(network.nodes));
    for (const std::int64_t node : network.nodes) {
      const RowSpan row = graph_.row(node);
      for (std::int64_t at = row.start; at < row.end(); ++at) {
        const std::int64_t label = labels_.find(graph_.column(at));
        if (label < 0) continue;
        network.columns.push_back(label);
        network.positions.push_back(at);
      }
      network.row_ends.push_back(std::ssize(network.columns));
    }
    return network;
  }

 private:
  PatternReader graph_;
  const EgoOptions& options_;
  Picker picker_;
  HashedLabels labels_;
  std::vector<std::int64_t> drawn_;
};

}  // namespace

void ego_networks(const Pattern& graph, Indices seeds, const EgoOptions& options,
                  const EgoNetworks& out, Executor& executor) {
  check_square(kOp, graph);
  check_bounds(kOp, "seeds", seeds, graph.num_rows(), executor);
  require(options.depth >= 0 && options.fanout >= -1, kOp, ": depth is ", options.depth,
          " and num_neighbors ", options.fanout, ", but they must be at least 0 and -1");
  const std::int64_t count = seeds.size();
  std::vector<Network> networks(count);
  parallel_for(executor, count, 4, [&](std::int64_t begin, std::int64_t end) {
    Grower grower(graph, options);
    for (std::int64_t i = begin; i < end; ++i) {
      networks[i] = grower.induce(grower.reach(seeds[i], random_bits(options.seed, i)));
    }
  });
  const std::int64_t* firsts = count_rows(out.node_offsets, count, kGrain, executor,
                                          [&](auto i) { return std::ssize(networks[i].nodes); });
  std::vector<std::int64_t> before = {0};
  for (const Network& network : networks)
    before.push_back(before.back() + std::ssize(network.columns));
  std::int64_t* nodes = out.nodes.allocate(firsts[count]);
  std::int64_t* roots = out.roots.allocate(count);
  std::int64_t* offsets = out.offsets.allocate(firsts[count] + 1);
  std::int64_t* columns = out.columns.allocate(before.back());
  std::int64_t* positions = out.positions.allocate(before.back());
  offsets[0] = 0;
  parallel_each(executor, count, 64, [&](std::int64_t i) {
    const Network& network = networks[i];
    const auto plus = [](std::int64_t shift) { return [=](auto value) { return value + shift; }; };
    roots[i] =
        firsts[i] + (std::ranges::lower_bound(network.nodes, seeds[i]) - network.nodes.begin());
    std::ranges::copy(network.nodes, nodes + firsts[i]);
    std::ranges::transform(network.row_ends, offsets + firsts[i] + 1, plus(before[i]));
    std::ranges::transform(network.columns, columns + before[i], plus(firsts[i]));
    std::ranges::copy(network.positions, positions + before[i]);
  });
}

}  // namespace edgewise
