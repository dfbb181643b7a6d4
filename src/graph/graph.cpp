#include "edgewise/graph.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

/// A grouping built on first use. Threads that race each build one and keep the first: a lock
/// could be left held by a fork.
class LazyGrouping {
 public:
  LazyGrouping() = default;
  LazyGrouping(const LazyGrouping&) = delete;
  LazyGrouping& operator=(const LazyGrouping&) = delete;
  ~LazyGrouping() { delete value_.load(); }

  template <typename Build>
  const Grouping& get(const Build& build) {
    if (const Grouping* ready = value_) return *ready;
    auto built = std::make_unique<const Grouping>(build());
    const Grouping* first = nullptr;
    return value_.compare_exchange_strong(first, built.get()) ? *built.release() : *first;
  }

 private:
  std::atomic<const Grouping*> value_{nullptr};
};

/// Copies `from` to `to`, and returns whether every entry lies in [0, bound).
template <typename To>
bool copy_checked(Indices from, std::int64_t bound, To* to, Executor& executor) {
  std::atomic<bool> valid{true};
  from.visit([&](const auto* values) {
    parallel_for(executor, from.size(), kGrain, [=, &valid](std::int64_t begin, std::int64_t end) {
      std::uint64_t flags = 0;
      const std::int64_t limit = bound;
      for (std::int64_t i = begin; i < end; ++i) {
        flags |= outside_bit(values[i], limit);
        to[i] = static_cast<To>(values[i]);
      }
      if (has_sign_bit(flags)) valid = false;
    });
  });
  return valid;
}

bool are_equal(Indices ours, Indices theirs, Executor& executor) {
  std::atomic<bool> equal{ours.size() == theirs.size()};
  ours.visit([&](const auto* left) {
    theirs.visit([&](const auto* right) {
      parallel_for(executor, ours.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
        if (!equal) return;
        std::int64_t difference = 0;
        for (std::int64_t i = begin; i < end; ++i) difference |= std::int64_t{left[i]} ^ right[i];
        if (difference != 0) equal = false;
      });
    });
  });
  return equal;
}

}  // namespace

// Arrays are indexed by the end of an edge: 0 for the caller's sources, 1 for the targets.
struct Graph::State {
  std::int64_t edges = 0;
  std::array<std::int64_t, 2> nodes = {};
  IndexArray ends;  // [2, edges]
  std::array<LazyGrouping, 2> other_ends;
  std::array<LazyGrouping, 2> edge_ids;

  Indices end(int which) const { return ends.view().slice(which * edges, (which + 1) * edges); }

  const Grouping& neighbours(int which, Executor& executor) {
    return other_ends[which].get(
        [&] { return group_by_key("Graph", end(which), nodes[which], end(1 - which), executor); });
  }
};

Graph::Graph(Indices sources, Indices targets, GraphSize size, Executor& executor, IndexWidth width)
    : state_(std::make_shared<State>()) {
  require(sources.size() == targets.size(), "Graph: there are ", sources.size(), " sources, but ",
          targets.size(), " targets");
  require(size.sources >= 0 && size.targets >= 0, "Graph: size is (", size.sources, ", ",
          size.targets, "), but it must not be negative");
  const std::int64_t most_nodes = std::max(size.sources, size.targets);
  require_memory("Graph", 8 * static_cast<double>(most_nodes));
  const std::int64_t edges = sources.size();
  state_->edges = edges;
  state_->nodes = {size.sources, size.targets};
  state_->ends = IndexArray(2 * edges, width == IndexWidth::wide || needs_wide_index(most_nodes));
  state_->ends.visit([&](auto* ends) {
    if (!copy_checked(sources, size.sources, ends, executor)) {
      check_bounds("Graph", "edge_index[0]", sources, size.sources, executor);
      throw std::out_of_range("Graph: edge_index changed while it was being read");
    }
    if (!copy_checked(targets, size.targets, ends + edges, executor)) {
      check_bounds("Graph", "edge_index[1]", targets, size.targets, executor);
      throw std::out_of_range("Graph: edge_index changed while it was being read");
    }
  });
}

std::int64_t Graph::num_edges() const { return state_->edges; }
std::int64_t Graph::num_sources() const { return state_->nodes[1 - target_end_]; }
std::int64_t Graph::num_targets() const { return state_->nodes[target_end_]; }
Indices Graph::sources() const { return state_->end(1 - target_end_); }
Indices Graph::targets() const { return state_->end(target_end_); }

Graph Graph::reversed() const {
  Graph other = *this;
  other.target_end_ = 1 - target_end_;
  return other;
}

bool Graph::has_edges(Indices sources, Indices targets, Executor& executor) const {
  return are_equal(this->sources(), sources, executor) &&
         are_equal(this->targets(), targets, executor);
}

std::span<const std::int64_t> Graph::offsets(Executor& executor) const {
  return state_->neighbours(target_end_, executor).offset_span();
}

Indices Graph::sorted_sources(Executor& executor) const {
  const Indices moved = state_->neighbours(target_end_, executor).items.view();
  return moved.size() > 0 ? moved : sources();
}

Indices Graph::sorted_edge_ids(Executor& executor) const {
  if (state_->neighbours(target_end_, executor).items.view().size() == 0) return {};
  const auto build = [&] {
    Grouping ids = group_by_key("Graph", targets(), num_targets(), std::nullopt, executor);
    ids.offsets = {};
    return ids;
  };
  return state_->edge_ids[target_end_].get(build).items.view();
}

void Graph::count_incoming(std::int64_t* degrees, std::int64_t* loops, Executor& executor) const {
  const auto starts = offsets(executor);
  const std::int64_t grain = grain_for(1 + num_edges() / (num_targets() + 1));
  sorted_sources(executor).visit([&](const auto* from) {
    parallel_for(executor, num_targets(), grain, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t node = begin; node < end; ++node) {
        degrees[node] = starts[node + 1] - starts[node];
        loops[node] = std::count(from + starts[node], from + starts[node + 1], node);
      }
    });
  });
}

std::int64_t Graph::max_bytes() const {
  const bool wide = sources().is_wide() || needs_wide_index(num_edges());
  return 6 * num_edges() * (wide ? 8 : 4) + 8 * (num_sources() + num_targets());
}

}  // namespace edgewise
