#include "edgewise/graph.h"

#include <algorithm>
#include <atomic>
#include <type_traits>

#include "graph/graph_state.h"
#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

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

/// Ours are never negative, so they may be widened with zeros, which takes fewer instructions.
template <typename Ours, typename Theirs>
bool differ(const Ours* ours, const Theirs* theirs, std::int64_t count) {
  using Bits = std::make_unsigned_t<std::common_type_t<Ours, Theirs>>;
  Bits difference = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    difference |= static_cast<std::make_unsigned_t<Ours>>(ours[i]) ^ static_cast<Bits>(theirs[i]);
  }
  return difference != 0;
}

bool are_equal(Indices ours, Indices theirs, Executor& executor) {
  std::atomic<bool> equal{ours.size() == theirs.size()};
  ours.visit([&](const auto* left) {
    theirs.visit([&](const auto* right) {
      parallel_for(executor, ours.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
        if (equal && differ(left + begin, right + begin, end - begin)) equal = false;
      });
    });
  });
  return equal;
}

}  // namespace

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

bool Graph::has_rows(Indices offsets, Indices sources, Executor& executor) const {
  return are_equal(this->offsets(executor), offsets, executor) &&
         sorted_edge_ids(executor).size() == 0 && are_equal(this->sources(), sources, executor);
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
  return state_->sorted[target_end_].edge_ids.get(build).items.view();
}

void Graph::count_incoming(std::int64_t* degrees, std::int64_t* loops, Executor& executor) const {
  const auto starts = offsets(executor);
  const std::int64_t grain = grain_for_rows(num_targets(), num_edges(), 1);
  sorted_sources(executor).visit([&](const auto* from) {
    parallel_each(executor, num_targets(), grain, [&](std::int64_t node) {
      degrees[node] = starts[node + 1] - starts[node];
      loops[node] = std::count(from + starts[node], from + starts[node + 1], node);
    });
  });
}

std::int64_t Graph::bytes() const {
  std::int64_t total = 2 * num_edges() * (sources().is_wide() ? 8 : 4);
  const auto add = [&](const Lazy<Grouping>& lazy) {
    const Grouping* built = lazy.peek();
    if (built == nullptr) return;
    const Indices items = built->items.view();
    total += 8 * built->offsets.size() + items.size() * (items.is_wide() ? 8 : 4);
  };
  for (const SortedEdges& sorted : state_->sorted) {
    add(sorted.sources);
    add(sorted.edge_ids);
    for (const Reordering& reordering : sorted.reorderings) {
      add(reordering.sources);
      add(reordering.edge_ids);
      if (const RowList* rows = reordering.rows.peek()) total += 4 * std::ssize(*rows);
    }
    for (const Staging& staging : sorted.stagings) {
      if (staging.order.peek()) total += (2 + 4) * num_edges();
    }
    total += sorted.weights.bytes();
  }
  return total;
}

}  // namespace edgewise
