// The degrees give each row's size, so every row is written once, in its place and in order.
#include <algorithm>
#include <numeric>
#include <vector>

#include "edgewise/encodings.h"
#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kLineGraph = "line_graph";

void check_coalesced(Indices sources, Indices targets, std::int64_t num_nodes, Executor& executor) {
  require(sources.size() == targets.size(), kLineGraph, ": there are ", sources.size(),
          " sources, but ", targets.size(), " targets");
  require(num_nodes >= 0, kLineGraph, ": num_nodes is ", num_nodes,
          ", but it must not be negative");
  check_bounds(kLineGraph, "sources", sources, num_nodes, executor);
  check_bounds(kLineGraph, "targets", targets, num_nodes, executor);
  for (std::int64_t i = 1; i < sources.size(); ++i) {
    require(std::pair(sources[i - 1], targets[i - 1]) < std::pair(sources[i], targets[i]),
            kLineGraph, ": edge ", i, " is repeated or out of order");
  }
}

/// write_row(row, targets) writes size_of_row(row) targets.
template <typename SizeOfRow, typename WriteRow>
void write_line_graph(std::int64_t rows, const SizeOfRow& size_of_row, const WriteRow& write_row,
                      const Result& edges, Executor& executor) {
  std::vector<std::int64_t> starts(rows + 1);
  for (std::int64_t row = 0; row < rows; ++row) starts[row + 1] = starts[row] + size_of_row(row);
  const std::int64_t total = starts.back();
  require_memory(kLineGraph, 16 * static_cast<double>(total));
  std::int64_t* out = edges.allocate(2 * total);
  parallel_each(executor, rows, grain_for_rows(rows, total, 2), [&](std::int64_t row) {
    std::fill(out + starts[row], out + starts[row + 1], row);
    write_row(row, out + total + starts[row]);
  });
}

}  // namespace

void directed_line_graph(Indices sources, Indices targets, std::int64_t num_nodes,
                         const Result& edges, Executor& executor) {
  check_coalesced(sources, targets, num_nodes, executor);
  const Grouping leaving = group_by_key(kLineGraph, sources, num_nodes, std::nullopt, executor);
  const auto next_of = [&](std::int64_t edge) {
    return Range{leaving.offsets[targets[edge]], leaving.offsets[targets[edge] + 1]};
  };
  write_line_graph(
      sources.size(), [&](std::int64_t edge) { return next_of(edge).size(); },
      [&](std::int64_t edge, std::int64_t* out) {
        const Range next = next_of(edge);
        std::iota(out, out + next.size(), next.begin);
      },
      edges, executor);
}

void undirected_line_graph(Indices sources, Indices targets, std::int64_t num_nodes,
                           const Result& edges, const Result& incidences, Executor& executor) {
  check_coalesced(sources, targets, num_nodes, executor);
  std::vector<std::int64_t> ends;  // two for each edge
  for (std::int64_t i = 0; i < sources.size(); ++i) {
    if (sources[i] < targets[i]) ends.insert(ends.end(), {sources[i], targets[i]});
  }
  const Grouping by_node = group_by_key(kLineGraph, ends, num_nodes, std::nullopt, executor);
  const Indices order = by_node.items.view();
  std::int64_t* touching = incidences.allocate(std::ssize(ends));
  for (std::int64_t i = 0; i < std::ssize(ends); ++i) {
    touching[i] = (order.size() == 0 ? i : order[i]) / 2;
  }
  const auto edges_at = [&](std::int64_t end) {
    return std::span(touching + by_node.offsets[ends[end]],
                     touching + by_node.offsets[ends[end] + 1]);
  };
  write_line_graph(
      std::ssize(ends) / 2,
      [&](std::int64_t edge) {
        return std::ssize(edges_at(2 * edge)) + std::ssize(edges_at(2 * edge + 1)) - 2;
      },
      // Both lists ascend, and share only the edge itself.
      [&](std::int64_t edge, std::int64_t* out) {
        const std::span one = edges_at(2 * edge);
        const std::span other = edges_at(2 * edge + 1);
        std::set_symmetric_difference(one.begin(), one.end(), other.begin(), other.end(), out);
      },
      edges, executor);
}

}  // namespace edgewise
