#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"
#include "sampling/rows.h"
#include "sampling/times.h"
#include "sampling/weights.h"

namespace edgewise {
namespace {

constexpr std::int64_t kEdgeCost = 4;

/// Lays out one relation's edges, or only those whose weight is, or is not, zero.
class RowBuilder {
 public:
  RowBuilder(const Relation& relation, const NodeType& sources, std::int64_t targets, bool wide,
             Executor& executor)
      : relation_(relation),
        times_(relation.times ? relation.times : sources.times),
        targets_(targets),
        wide_(wide),
        executor_(executor),
        groups_(group_by_key("sample", relation.targets, targets, std::nullopt, executor)),
        moved_(groups_.items.view()) {}

  Rows build(bool weightless) const {
    Rows rows;
    rows.offsets = count_rows(weightless);
    const std::int64_t edges = rows.offsets[targets_];
    const bool is_in_order = moved_.size() == 0 && !times_ && edges == relation_.sources.size();
    rows.step = is_in_order ? 1 : 2;
    rows.arcs = IndexArray(rows.step * edges, wide_);
    rows.has_times = times_.has_value();
    rows.has_float_times = times_ && times_->dtype == DType::float64;
    if (rows.has_times) rows.times = Buffer<std::int64_t>(edges);
    rows.has_weights = relation_.weights && !weightless;
    if (rows.has_weights) {
      rows.weights = Buffer<double>(edges);
      rows.weight_sums = Buffer<double>(edges);
    }
    for_rows([&](std::int64_t begin, std::int64_t end) {
      std::vector<TimedEdge> row;
      for (std::int64_t node = begin; node < end; ++node) {
        row.clear();
        for_edges(node, weightless, [&](std::int64_t edge) { row.emplace_back(time(edge), edge); });
        if (rows.has_times) std::sort(row.begin(), row.end());
        write_row(rows, rows.offsets[node], row);
      }
    });
    return rows;
  }

 private:
  using TimedEdge = std::pair<std::int64_t, std::int64_t>;

  template <typename Body>
  void for_rows(const Body& body) const {
    parallel_for(executor_, targets_, grain_for_rows(targets_, relation_.sources.size(), kEdgeCost),
                 body);
  }

  template <typename Body>
  void for_edges(std::int64_t node, bool weightless, const Body& body) const {
    const auto starts = groups_.offset_span();
    for (std::int64_t i = starts[node]; i < starts[node + 1]; ++i) {
      const std::int64_t edge = moved_.size() > 0 ? moved_[i] : i;
      if (!relation_.weights || ((*relation_.weights)[edge] == 0) == weightless) body(edge);
    }
  }

  std::int64_t time(std::int64_t edge) const {
    if (!times_) return 0;
    return time_key(*times_, relation_.times ? edge : relation_.sources[edge]);
  }

  Buffer<std::int64_t> count_rows(bool weightless) const {
    Buffer<std::int64_t> offsets(targets_ + 1);
    offsets[0] = 0;
    for_rows([&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t node = begin; node < end; ++node) {
        std::int64_t count = 0;
        for_edges(node, weightless, [&](std::int64_t) { ++count; });
        offsets[node + 1] = count;
      }
    });
    std::partial_sum(offsets.data(), offsets.data() + offsets.size(), offsets.data());
    return offsets;
  }

  void write_row(const Rows& rows, std::int64_t start, const std::vector<TimedEdge>& row) const {
    rows.arcs.visit([&]<typename Id>(Id* arcs) {
      std::int64_t place = start;
      for (const auto& [time, edge] : row) {
        arcs[rows.step * place] = static_cast<Id>(relation_.sources[edge]);
        if (rows.step == 2) arcs[2 * place + 1] = static_cast<Id>(edge);
        if (rows.has_times) rows.times[place] = time;
        if (rows.has_weights) rows.weights[place] = (*relation_.weights)[edge];
        ++place;
      }
    });
    if (!rows.has_weights) return;
    accumulate_weights(rows.weights.data() + start, std::ssize(row),
                       rows.weight_sums.data() + start);
  }

  const Relation& relation_;
  std::optional<Input> times_;
  std::int64_t targets_;
  bool wide_;
  Executor& executor_;
  Grouping groups_;
  Indices moved_;
};

StoredNodes store_nodes(const NodeType& type) {
  require(type.count >= 0, "sample: a node type has ", type.count, " nodes");
  require_memory("sample", 8 * static_cast<double>(type.count));
  StoredNodes stored;
  stored.count = type.count;
  if (!type.times) return stored;
  check_times("node times", *type.times, type.count);
  stored.has_times = true;
  stored.has_float_times = type.times->dtype == DType::float64;
  stored.times = Buffer<std::int64_t>(type.count);
  for (std::int64_t i = 0; i < type.count; ++i) stored.times[i] = time_key(*type.times, i);
  return stored;
}

void store_relation(const Relation& relation, std::span<const NodeType> types, bool always_wide,
                    Executor& executor, StoredRelation& stored) {
  for (const int type : {relation.source_type, relation.target_type}) {
    require<std::out_of_range>(type >= 0 && type < std::ssize(types), "sample: a relation names ",
                               "node type ", type, ", but there are ", types.size());
  }
  const NodeType& sources = types[relation.source_type];
  const std::int64_t targets = types[relation.target_type].count;
  const std::int64_t edges = relation.sources.size();
  require(relation.targets.size() == edges, "sample: there are ", edges, " sources, but ",
          relation.targets.size(), " targets");
  check_bounds("sample", "edge_index[0]", relation.sources, sources.count, executor);
  check_bounds("sample", "edge_index[1]", relation.targets, targets, executor);
  if (relation.times) check_times("edge times", *relation.times, edges);
  if (relation.weights) check_weights("edge weights", *relation.weights, edges);

  stored.source_type = relation.source_type;
  stored.target_type = relation.target_type;
  stored.num_edges = edges;
  const bool wide = always_wide || needs_wide_index(std::max(sources.count, edges));
  const RowBuilder builder(relation, sources, targets, wide, executor);
  stored.drawable = builder.build(false);
  if (stored.drawable.offsets[targets] < edges) stored.weightless = builder.build(true);
}

Buffer<std::uint64_t> number_lots(const Rows& rows, std::int64_t num_sources, Executor& executor) {
  const std::int64_t nodes = rows.offsets.size() - 1;
  Buffer<std::uint64_t> lots(rows.offsets[nodes]);
  const std::int64_t grain = grain_for_rows(nodes, lots.size(), kEdgeCost);
  parallel_for(executor, nodes, grain, [&](auto begin, auto end) {
    std::vector<std::pair<std::int64_t, std::int64_t>> by_source;
    for (std::int64_t node = begin; node < end; ++node) {
      by_source.clear();
      rows.visit_arcs([&](const auto arcs) {
        for (std::int64_t i = rows.offsets[node]; i < rows.offsets[node + 1]; ++i) {
          by_source.emplace_back(arcs.source(i), i);
        }
      });
      std::sort(by_source.begin(), by_source.end());
      std::int64_t previous = -1;
      std::uint64_t lot = 0;
      for (const auto& [source, place] : by_source) {
        lot = source == previous ? lot + num_sources : source;
        lots[place] = lot;
        previous = source;
      }
    }
  });
  return lots;
}

/// Where each target's edges start in a list of them all, and where that ends.
std::vector<std::int64_t> starts_of(const StoredRelation& relation, Indices targets,
                                    Executor& executor) {
  check_bounds("sample", "targets", targets, relation.drawable.offsets.size() - 1, executor);
  std::vector<std::int64_t> starts(targets.size() + 1);
  for (std::int64_t i = 0; i < targets.size(); ++i) {
    const auto length = [node = targets[i]](const Rows& rows) {
      return rows.offsets[node + 1] - rows.offsets[node];
    };
    starts[i + 1] = starts[i] + length(relation.drawable) +
                    (relation.weightless ? length(*relation.weightless) : 0);
  }
  return starts;
}

std::int64_t* list_row(const Rows& rows, std::int64_t node, EdgePart part, std::int64_t* out) {
  const std::int64_t begin = rows.offsets[node];
  const std::int64_t end = rows.offsets[node + 1];
  if (part == EdgePart::target) return std::fill_n(out, end - begin, node);
  rows.visit_arcs([&](const auto arcs) {
    for (std::int64_t i = begin; i < end; ++i) {
      *out++ = part == EdgePart::source ? arcs.source(i) : arcs.number(i);
    }
  });
  return out;
}

}  // namespace

const Buffer<std::uint64_t>& StoredRelation::lots(std::int64_t num_sources,
                                                  Executor& executor) const {
  return built_lots.get([&] { return number_lots(drawable, num_sources, executor); });
}

SamplingGraph::SamplingGraph(std::span<const NodeType> node_types,
                             std::span<const Relation> relations, Executor& executor,
                             bool always_wide) {
  auto state = std::make_shared<State>();
  for (const NodeType& type : node_types) {
    state->node_types.push_back(store_nodes(type));
    state->is_temporal |= type.times.has_value();
  }
  state->relations = std::vector<StoredRelation>(relations.size());
  for (std::size_t i = 0; i < relations.size(); ++i) {
    store_relation(relations[i], node_types, always_wide, executor, state->relations[i]);
    state->is_temporal |= relations[i].times.has_value();
  }
  state_ = std::move(state);
}

SamplingGraph::SamplingGraph(std::span<const std::int64_t> offsets, Indices sources,
                             std::shared_ptr<const void> owner, Executor& executor) {
  require(!offsets.empty() && offsets.front() == 0 && offsets.back() == sources.size(),
          "sample: the offsets must run from 0 to the number of edges");
  const std::int64_t nodes = std::ssize(offsets) - 1;
  check_ptr("sample", offsets, sources.size(), executor);
  check_bounds("sample", "edge_index[0]", sources, nodes, executor);
  auto state = std::make_shared<State>();
  state->node_types.push_back(store_nodes({nodes}));
  state->relations = std::vector<StoredRelation>(1);
  state->relations[0].num_edges = sources.size();
  Rows& rows = state->relations[0].drawable;
  rows.offsets = Buffer<std::int64_t>(nodes + 1);
  std::ranges::copy(offsets, rows.offsets.data());
  rows.borrowed = sources;
  rows.owner = std::move(owner);
  state_ = std::move(state);
}

int SamplingGraph::num_node_types() const { return static_cast<int>(state_->node_types.size()); }
int SamplingGraph::num_relations() const { return static_cast<int>(state_->relations.size()); }
std::int64_t SamplingGraph::num_nodes(int type) const { return state_->node_types.at(type).count; }

std::int64_t SamplingGraph::num_edges(int relation) const {
  return state_->relations.at(relation).num_edges;
}

int SamplingGraph::source_type(int relation) const {
  return state_->relations.at(relation).source_type;
}

int SamplingGraph::target_type(int relation) const {
  return state_->relations.at(relation).target_type;
}

std::int64_t SamplingGraph::count_edges_into(int relation, Indices targets,
                                             Executor& executor) const {
  return starts_of(state_->relations.at(relation), targets, executor).back();
}

void SamplingGraph::list_edges_into(int relation, Indices targets, EdgePart part, const Result& out,
                                    Executor& executor) const {
  const StoredRelation& stored = state_->relations.at(relation);
  const std::vector<std::int64_t> starts = starts_of(stored, targets, executor);
  std::int64_t* list = out.allocate(starts.back());
  const std::int64_t grain = grain_for_rows(targets.size(), starts.back(), kEdgeCost);
  parallel_each(executor, targets.size(), grain, [&](std::int64_t i) {
    std::int64_t* next = list_row(stored.drawable, targets[i], part, list + starts[i]);
    if (stored.weightless) list_row(*stored.weightless, targets[i], part, next);
  });
}

}  // namespace edgewise
