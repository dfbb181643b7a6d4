#include <array>
#include <cmath>
#include <vector>

#include "graph/index_scan.h"
#include "walks/stepper.h"

namespace edgewise {
namespace {

void check_walks(std::string_view op, const Pattern& first, const Walks& walks,
                 Executor& executor) {
  require(walks.length >= 0, op, ": the length is ", walks.length, ", but it must not be negative");
  check_bounds(op, "start", walks.starts, first.num_rows(), executor);
}

/// At a dead end a walk stays, or else its node becomes -1.
void walk_group(std::span<const Stepper> relations, bool stays, const Walks& walks,
                std::int64_t first, std::int64_t count) {
  std::vector<RandomStream> randoms;
  std::array<std::int64_t, kWalksInGroup> at;
  std::array<std::int64_t, kWalksInGroup> positions;
  const std::int64_t length = walks.length;
  std::int64_t* nodes = walks.nodes + first * (length + 1);
  std::int64_t* edges = walks.edges != nullptr ? walks.edges + first * length : nullptr;
  randoms.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    randoms.emplace_back(walks.seed, first + i);
    nodes[i * (length + 1)] = at[i] = walks.starts[first + i];
    relations[0].prefetch_row(at[i]);
  }
  for (std::int64_t step = 0; step < length; ++step) {
    const Stepper graph = relations[step % relations.size()];
    const Stepper next = relations[(step + 1) % relations.size()];
    for (std::int64_t i = 0; graph.is_weighted() && i < count; ++i) {
      if (at[i] >= 0) graph.prefetch_weights(graph.row(at[i]));
    }
    for (std::int64_t i = 0; i < count; ++i) {
      positions[i] = at[i] < 0 ? -1 : graph.draw(graph.row(at[i]), randoms[i]);
      graph.prefetch_edge(std::max<std::int64_t>(positions[i], 0), edges != nullptr);
    }
    for (std::int64_t i = 0; i < count; ++i) {
      if (positions[i] >= 0) {
        at[i] = graph.column(positions[i]);
        next.prefetch_row(at[i]);
      } else if (!stays) {
        at[i] = -1;
      }
      nodes[i * (length + 1) + step + 1] = at[i];
      if (edges != nullptr) edges[i * length + step] = graph.id_of(positions[i]);
    }
  }
}

void first_order_walks(std::span<const Stepper> relations, bool stays, const Walks& walks,
                       Executor& executor) {
  parallel_for(executor, walks.starts.size(), walk_grain(walks), [&](auto begin, auto end) {
    for (std::int64_t first = begin; first < end; first += kWalksInGroup) {
      walk_group(relations, stays, walks, first, std::min(kWalksInGroup, end - first));
    }
  });
}

}  // namespace

void accumulate_row_weights(const Pattern& edges, std::span<const double> weights, double* sums,
                            Executor& executor) {
  check_offsets("random_walk", edges, executor);
  require(std::ssize(weights) == edges.size(), "random_walk: there are ", weights.size(),
          " weights, but ", edges.size(), " edges");
  parallel_each(executor, edges.num_rows(), row_grain(edges), [&](std::int64_t row) {
    double largest = std::numeric_limits<double>::denorm_min();
    for (std::int64_t at = edges.offsets[row]; at < edges.offsets[row + 1]; ++at) {
      require(weights[at] >= 0 && std::isfinite(weights[at]), "random_walk: a weight is ",
              weights[at], ", but it must be finite and not negative");
      largest = std::max(largest, weights[at]);
    }
    double sum = 0;
    for (std::int64_t at = edges.offsets[row]; at < edges.offsets[row + 1]; ++at) {
      sums[at] = sum += weights[at] / largest;
    }
  });
}

void random_walk(const Transitions& graph, const Walks& walks, WalkBias bias, Executor& executor) {
  constexpr std::string_view kOp = "random_walk";
  const Stepper stepper(kOp, graph);
  for (const auto& [name, value] : {std::pair("p", bias.p), std::pair("q", bias.q)}) {
    require(value > 0 && std::isfinite(value), kOp, ": ", name, " is ", value,
            ", but it must be positive and finite");
  }
  check_square(kOp, graph.edges);
  check_walks(kOp, graph.edges, walks, executor);
  if (bias.p != 1 || bias.q != 1) return biased_walks(graph, walks, bias, executor);
  first_order_walks({&stepper, 1}, true, walks, executor);
}

void metapath_walk(std::span<const Transitions> relations, const Walks& walks, Executor& executor) {
  constexpr std::string_view kOp = "metapath_walk";
  require(!relations.empty(), kOp, ": the metapath is empty");
  std::vector<Stepper> steppers;
  for (const Transitions& relation : relations) steppers.emplace_back(kOp, relation);
  check_walks(kOp, relations[0].edges, walks, executor);
  first_order_walks(steppers, false, walks, executor);
}

}  // namespace edgewise
