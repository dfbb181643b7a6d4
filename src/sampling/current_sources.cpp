// Noticing that a caller has written into the edges that a sampling graph was made from.
#include <atomic>

#include "runtime/message.h"
#include "runtime/parallel.h"
#include "sampling/rows.h"

namespace edgewise {
namespace {

constexpr std::int64_t kDrawnEdgesAhead = 64;
/// Looking up a drawn edge, against comparing one along with all the others.
constexpr std::int64_t kCostOfLookingUp = 6;

template <typename Agrees>
bool all_ranges(Executor& executor, std::int64_t count, const Agrees& agrees) {
  std::atomic<bool> all = true;
  parallel_for(executor, count, kGrain, [&](std::int64_t begin, std::int64_t end) {
    if (!agrees(begin, end)) all = false;
  });
  return all;
}

template <typename Id>
bool give_drawn(std::span<const Id> sources, const DrawnEdges& drawn, Executor& executor) {
  return all_ranges(executor, std::ssize(drawn.ids), [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const auto id = static_cast<std::size_t>(drawn.ids[i]);
      const auto position = static_cast<std::size_t>(drawn.sources[i]);
      if (id >= sources.size() || position >= drawn.nodes.size()) return false;
      if (sources[id] != drawn.nodes[position]) return false;
      __builtin_prefetch(sources.data() + drawn.ids[std::min(i + kDrawnEdgesAhead, end - 1)]);
    }
    return true;
  });
}

template <typename Id>
bool give_rows(std::span<const Id> sources, const Rows& rows, Executor& executor) {
  bool agree = false;
  rows.visit_arcs([&](const auto arcs) {
    const std::int64_t count = rows.offsets[rows.offsets.size() - 1];
    agree = all_ranges(executor, count, [=](std::int64_t begin, std::int64_t end) {
      std::int64_t difference = 0;
      if (arcs.step == 1) {
        for (auto i = begin; i < end; ++i) difference |= std::int64_t{sources[i]} ^ arcs.values[i];
      } else {
        for (auto i = begin; i < end; ++i) difference |= sources[arcs.number(i)] ^ arcs.source(i);
      }
      return difference == 0;
    });
  });
  return agree;
}

}  // namespace

bool SamplingGraph::has_sources(int relation, Indices sources, const DrawnEdges& drawn,
                                Executor& executor) const {
  const StoredRelation& stored = state_->relations.at(relation);
  require(drawn.sources.size() == drawn.ids.size(),
          "sample: each drawn edge needs one id and one source");
  if (sources.size() != stored.num_edges) return false;
  bool agree = false;
  sources.visit([&](const auto* values) {
    const std::span all(values, stored.num_edges);
    if (kCostOfLookingUp * std::ssize(drawn.ids) < stored.num_edges) {
      agree = give_drawn(all, drawn, executor);
    } else {
      agree = give_rows(all, stored.drawable, executor) &&
              (!stored.weightless || give_rows(all, *stored.weightless, executor));
    }
  });
  return agree;
}

}  // namespace edgewise
