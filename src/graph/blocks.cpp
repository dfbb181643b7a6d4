#include "edgewise/blocks.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <vector>

#include "graph/index_array.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

void check_set(const char* name, const NodeSet& set, std::int64_t nodes) {
  require(set.count >= 0 && (set.ids.empty() || std::ssize(set.ids) == set.count) &&
              std::ranges::adjacent_find(set.ids, std::greater_equal()) == set.ids.end(),
          "block: the ", name, " must be listed in increasing order");
  require<std::out_of_range>(set.count == 0 || (set[0] >= 0 && set[set.count - 1] < nodes),
                             "block: the ", name, " must lie among the graph's ", nodes);
}

/// Calls visit(place, target, first, last) with each target's sources.
template <typename Visit>
void for_each_target(const Graph& graph, const NodeSet& targets, Executor& executor,
                     const Visit& visit) {
  const auto starts = graph.offsets(executor);
  const std::int64_t grain = grain_for_rows(graph.num_targets(), graph.num_edges(), 2);
  graph.sorted_sources(executor).visit([&](const auto* sources) {
    parallel_each(executor, targets.count, grain, [&](std::int64_t place) {
      const std::int64_t target = targets[place];
      visit(place, target, sources + starts[target], sources + starts[target + 1]);
    });
  });
}

bool gets_loop(const Graph& graph, Loops loops, std::int64_t target) {
  return loops == Loops::replaced && target < graph.num_sources();
}

std::vector<std::int64_t> block_offsets(const Graph& graph, const NodeSet& targets, Loops loops,
                                        Executor& executor) {
  std::vector<std::int64_t> offsets(targets.count + 1);
  for_each_target(graph, targets, executor, [&](auto place, auto target, auto first, auto last) {
    const bool has_loop = gets_loop(graph, loops, target);
    offsets[place + 1] = last - first + (has_loop ? 1 - std::count(first, last, target) : 0);
  });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

}  // namespace

std::int64_t count_receivers(const Graph& graph, Executor& executor) {
  const auto starts = graph.offsets(executor);
  return std::transform_reduce(starts.begin() + 1, starts.end(), starts.begin(), std::int64_t{0},
                               std::plus(), std::not_equal_to());
}

bool mark_nodes(Indices ids, std::span<std::uint8_t> marks) {
  return ids.visit([count = ids.size(), marks](const auto* values) {
    const std::int64_t nodes = std::ssize(marks);
    bool are_inside = true;
    for (const std::int64_t id : std::span(values, count)) {
      if (id >= -nodes && id < nodes) {
        marks[id < 0 ? id + nodes : id] = 1;
      } else {
        are_inside = false;
      }
    }
    return are_inside;
  });
}

void mark_sources(const Graph& graph, NodeSet targets, Loops loops, std::span<std::uint8_t> marks,
                  Executor& executor) {
  check_set("targets", targets, graph.num_targets());
  require(std::ssize(marks) == graph.num_sources(), "block: each source needs one mark");
  const auto mark = [data = marks.data()](std::int64_t node) {
    std::atomic_ref(data[node]).store(1, std::memory_order_relaxed);
  };
  for_each_target(graph, targets, executor, [&](auto, auto target, auto first, auto last) {
    std::for_each(first, last, mark);
    if (gets_loop(graph, loops, target)) mark(target);
  });
}

Graph block_of(const Graph& graph, NodeSet sources, NodeSet targets, Loops loops,
               const std::optional<Result>& edge_ids, Executor& executor) {
  check_set("sources", sources, graph.num_sources());
  check_set("targets", targets, graph.num_targets());
  const std::vector<std::int64_t> offsets = block_offsets(graph, targets, loops, executor);
  const std::int64_t edges = offsets.back();
  std::int64_t* ids = edge_ids ? edge_ids->allocate(edges) : nullptr;
  const Indices given_ids = edge_ids ? graph.sorted_edge_ids(executor) : Indices();
  const auto starts = graph.offsets(executor);
  // A source outside the set keeps -1 or its own number, which the new graph then refuses.
  std::vector<std::int64_t> places(sources.ids.empty() ? 0 : graph.num_sources(), -1);
  for (std::int64_t i = 0; i < std::ssize(sources.ids); ++i) places[sources.ids[i]] = i;

  const IndexArray ends(2 * edges,
                        needs_wide_index(std::max(graph.num_sources(), graph.num_targets())));
  ends.visit([&]<typename End>(End* end) {
    for_each_target(graph, targets, executor, [&](auto place, auto target, auto first, auto last) {
      std::int64_t next = offsets[place];
      const auto add = [&](std::int64_t source) {
        end[next++] = static_cast<End>(places.empty() ? source : places[source]);
      };
      const bool has_loop = gets_loop(graph, loops, target);
      for (std::int64_t position = starts[target]; first != last; ++first, ++position) {
        if (has_loop && *first == target) continue;
        if (ids) ids[next] = given_ids.size() > 0 ? given_ids[position] : position;
        add(*first);
      }
      if (has_loop) {
        if (ids) ids[next] = graph.num_edges() + target;
        add(target);
      }
      std::fill(end + edges + offsets[place], end + edges + next, static_cast<End>(place));
    });
  });
  return {ends.view().slice(0, edges),
          ends.view().slice(edges, 2 * edges),
          {sources.count, targets.count},
          executor};
}

}  // namespace edgewise
