#include "edgewise/saint.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "graph/index_scan.h"
#include "runtime/random.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

constexpr std::string_view kSaintLoader = "GraphSAINT";

}  // namespace

// A uniform line, which is a row or a column that is not empty, and then a uniform entry of it. The
// lines are listed only if some draw has found none in its share of the tries.
void draw_saint_edges(const Pattern& graph, const Pattern& by_column, std::int64_t draws,
                      std::uint64_t seed, const Result& positions, Executor& executor) {
  require(draws >= 0, kSaintLoader, ": batch_size is ", draws, ", but it must not be negative");
  require_memory(kSaintLoader, 8 * static_cast<double>(draws));
  const PatternReader rows(kSaintLoader, graph);
  const PatternReader columns(kSaintLoader, by_column);
  const std::int64_t height = graph.num_rows();
  const std::int64_t lines = height + by_column.num_rows();
  const auto line = [&](std::int64_t i) {
    return i < height ? rows.row(i) : columns.row(i - height);
  };
  const auto entry_of = [&](std::int64_t i, RandomStream& random) -> std::int64_t {
    const RowSpan own = line(i);
    if (own.size == 0) return -1;
    const std::int64_t place = own.start + random.below(own.size);
    return i < height ? place : columns.column(place);
  };
  std::int64_t* drawn = positions.allocate(draws);
  parallel_each(executor, draws, grain_for(64), [&](std::int64_t i) {
    RandomStream random(seed, 2 * i);
    drawn[i] = -1;
    for (std::int64_t tries = lines / draws; tries > 0 && drawn[i] < 0; --tries) {
      drawn[i] = entry_of(random.below(lines), random);
    }
  });
  if (std::find(drawn, drawn + draws, -1) == drawn + draws) return;

  std::vector<std::int64_t> filled;
  for (std::int64_t i = 0; i < lines; ++i) {
    if (line(i).size > 0) filled.push_back(i);
  }
  require(!filled.empty(), kSaintLoader, ": the graph has no edges to draw from");
  parallel_each(executor, draws, grain_for(64), [&](std::int64_t i) {
    RandomStream random(seed, 2 * i + 1);
    if (drawn[i] < 0) drawn[i] = entry_of(filled[random.below(std::ssize(filled))], random);
  });
}

void distinct_nodes(Indices nodes, std::int64_t num_nodes, const Result& distinct,
                    Executor& executor) {
  require(num_nodes >= 0, kSaintLoader, ": num_nodes must not be negative");
  check_bounds(kSaintLoader, "nodes", nodes, num_nodes, executor);
  require_memory(kSaintLoader, static_cast<double>(num_nodes) / 8);
  std::vector<std::uint64_t> words(num_nodes / 64 + 1);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < nodes.size(); ++i) {
    const std::int64_t node = nodes[i];
    count += static_cast<std::int64_t>(~words[node >> 6] >> (node & 63) & 1);
    words[node >> 6] |= std::uint64_t{1} << (node & 63);
  }
  std::int64_t* out = distinct.allocate(count);
  for (std::int64_t i = 0; i < std::ssize(words); ++i) {
    for (auto word = words[i]; word != 0; word &= word - 1)
      *out++ = 64 * i + std::countr_zero(word);
  }
}

// Each node has a bit for each of 64 subgraphs, so that one pass over the edges serves them all.
void count_coverage(const Pattern& graph, const Pattern& samples, std::int64_t* node_counts,
                    std::int64_t* entry_counts, Executor& executor) {
  check_square(kSaintLoader, graph);
  check_whole(kSaintLoader, graph, executor);
  check_whole(kSaintLoader, samples, executor);
  require(samples.num_columns == graph.num_rows(), kSaintLoader, ": the samples are of ",
          samples.num_columns, " nodes, but the graph has ", graph.num_rows());
  std::fill_n(node_counts, graph.num_rows(), 0);
  std::fill_n(entry_counts, graph.size(), 0);
  std::vector<std::uint64_t> holders(graph.num_rows());
  const auto count_row = [&](std::int64_t node) {
    const std::uint64_t own = holders[node];
    if (own == 0) return;
    node_counts[node] += std::popcount(own);
    graph.columns.visit([&, end = graph.offsets[node + 1]](const auto* columns) {
      for (std::int64_t at = graph.offsets[node]; at < end; ++at) {
        entry_counts[at] += std::popcount(own & holders[columns[at]]);
      }
    });
  };
  for (std::int64_t group = 0; group < ceil_div(samples.num_rows(), 64); ++group) {
    const auto [first, last] = nth_piece(group, 64, samples.num_rows());
    std::ranges::fill(holders, 0);
    for (std::int64_t sample = first; sample < last; ++sample) {
      for (std::int64_t at = samples.offsets[sample]; at < samples.offsets[sample + 1]; ++at) {
        holders[samples.columns[at]] |= std::uint64_t{1} << (sample - first);
      }
    }
    parallel_each(executor, graph.num_rows(), row_grain(graph), count_row);
  }
}

}  // namespace edgewise
