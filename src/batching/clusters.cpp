// A part is a run of nodes, so a node's new number follows from the run that it lies in. A search
// among the chosen runs finds that, with no table the size of the graph.
#include <algorithm>
#include <numeric>
#include <vector>

#include "edgewise/batching.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

struct NodeRun {
  std::int64_t begin;
  std::int64_t end;
  std::int64_t new_begin;
};

std::vector<NodeRun> runs_of(const Clusters& graph, std::span<const std::int64_t> parts) {
  std::vector<NodeRun> runs;
  std::int64_t nodes = 0;
  for (const std::int64_t part : parts) {
    require<std::out_of_range>(part >= 0 && part < std::ssize(graph.part_offsets) - 1,
                               "join_clusters: there is no part ", part);
    const NodeRun run = {graph.part_offsets[part], graph.part_offsets[part + 1], nodes};
    require(run.begin >= 0 && run.begin <= run.end && run.end < std::ssize(graph.offsets),
            "join_clusters: part ", part, " is not a run of nodes");
    const auto offsets = graph.offsets.subspan(run.begin, run.end - run.begin + 1);
    require(offsets.front() >= 0 && offsets.back() <= std::ssize(graph.columns) &&
                std::ranges::is_sorted(offsets),
            "join_clusters: the offsets of part ", part, " are not those of its edges");
    runs.push_back(run);
    nodes += run.end - run.begin;
  }
  return runs;
}

class RunNumbers {
 public:
  explicit RunNumbers(std::vector<NodeRun> runs) : runs_(std::move(runs)) {
    std::erase_if(runs_, [](const NodeRun& run) { return run.begin == run.end; });
    std::ranges::sort(runs_, {}, &NodeRun::begin);
    for (std::size_t i = 1; i < runs_.size(); ++i) {
      require(runs_[i - 1].end <= runs_[i].begin, "join_clusters: two parts share a node");
    }
  }

  /// -1 for a node outside the runs, of which there is at least one.
  std::int64_t operator[](std::int64_t node) const {
    const NodeRun* run = runs_.data();
    for (std::size_t count = runs_.size(); count > 1; count -= count / 2) {
      run += run[count / 2].begin <= node ? count / 2 : 0;
    }
    const bool is_inside = (node >= run->begin) & (node < run->end);
    return is_inside ? node - run->begin + run->new_begin : -1;
  }

 private:
  std::vector<NodeRun> runs_;
};

}  // namespace

void join_clusters(const Clusters& graph, std::span<const std::int64_t> parts, bool columns_first,
                   const Result& edges, const Result& edge_ids, Executor& executor) {
  const std::vector<NodeRun> runs = runs_of(graph, parts);
  const RunNumbers numbers(runs);
  const std::int64_t count = std::ssize(runs);
  std::vector<std::int64_t> starts(count + 1);
  for (std::int64_t i = 0; i < count; ++i) {
    starts[i + 1] = starts[i] + graph.offsets[runs[i].end] - graph.offsets[runs[i].begin];
  }
  const std::int64_t grain = grain_for_rows(count, starts[count], 4);
  std::vector<std::int64_t> found(starts[count]);
  std::vector<std::int64_t> kept(count + 1);
  parallel_each(executor, count, grain, [&](std::int64_t i) {
    const std::int64_t* columns = graph.columns.data() + graph.offsets[runs[i].begin];
    std::int64_t inside = 0;
    for (std::int64_t edge = starts[i]; edge < starts[i + 1]; ++edge) {
      found[edge] = numbers[columns[edge - starts[i]]];
      inside += found[edge] >= 0 ? 1 : 0;
    }
    kept[i + 1] = inside;
  });
  std::partial_sum(kept.begin(), kept.end(), kept.begin());

  std::int64_t* rows = edges.allocate(2 * kept[count]);
  std::int64_t* columns = rows + kept[count];
  if (columns_first) std::swap(rows, columns);
  std::int64_t* ids = edge_ids.allocate(kept[count]);
  parallel_each(executor, count, grain, [&](std::int64_t i) {
    const NodeRun run = runs[i];
    const std::int64_t shift = starts[i] - graph.offsets[run.begin];
    std::int64_t at = kept[i];
    for (std::int64_t node = run.begin; node < run.end; ++node) {
      // Each edge is written, and then overwritten unless it is kept: a branch would mispredict.
      for (std::int64_t edge = graph.offsets[node];
           edge < graph.offsets[node + 1] && at < kept[i + 1]; ++edge) {
        rows[at] = node - run.begin + run.new_begin;
        columns[at] = found[edge + shift];
        ids[at] = edge;
        at += found[edge + shift] >= 0 ? 1 : 0;
      }
    }
  });
}

}  // namespace edgewise
