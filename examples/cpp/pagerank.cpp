// PageRank by repeated SpMM: the graph is planned once and used for every step.
#include <edgewise/edgewise.h>

#include <cstdint>
#include <iomanip>
#include <iostream>
#include <vector>

int main() {
  constexpr std::int64_t kNodes = 4;
  constexpr double kDamping = 0.85;
  const std::vector<std::int32_t> sources = {0, 0, 1, 2, 3};
  const std::vector<std::int32_t> targets = {1, 2, 2, 0, 2};
  const edgewise::Graph graph(sources, targets, {kNodes, kNodes});

  // Each node shares its rank among the edges that leave it.
  const auto leaving = graph.reversed().offsets();
  std::vector<double> shares(kNodes);
  for (std::int64_t node = 0; node < kNodes; ++node) {
    shares[node] = kDamping / static_cast<double>(leaving[node + 1] - leaving[node]);
  }
  const double restart = (1 - kDamping) / kNodes;
  const edgewise::SpmmOptions options = {
      .scales = {.source = edgewise::Input(shares.data(), kNodes)},
      .bias = edgewise::Input(&restart, 1)};

  std::vector<double> ranks(kNodes, 1.0 / kNodes);
  std::vector<double> next(kNodes);
  for (int step = 0; step < 100; ++step) {
    edgewise::spmm(graph, {ranks.data(), kNodes}, edgewise::Reduce::sum, {next.data(), kNodes},
                   options);
    ranks.swap(next);
  }
  std::cout << "ranks on " << edgewise::active_isa() << ":" << std::fixed << std::setprecision(4);
  for (const double rank : ranks) std::cout << ' ' << rank;
  std::cout << '\n';
}
