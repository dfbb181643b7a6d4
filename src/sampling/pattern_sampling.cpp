// A node of a disjoint sample is numbered under one id, which has its tree in the high bits.
#include "edgewise/pattern_sampling.h"

#include <cmath>

#include "ops/checks.h"
#include "sampling/growing_labels.h"
#include "sampling/picker.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "sample";
constexpr int kNodeBits = 38;
constexpr std::int64_t kNodeMask = (std::int64_t{1} << kNodeBits) - 1;
constexpr std::int64_t kRowsAhead = 8;

/// Chooses edges from the rows of one relation.
class RowChooser {
 public:
  RowChooser(const SampledRelation& relation, const PatternSampling& options)
      : reader(kOp, relation.graph.edges),
        relation_(relation),
        options_(options),
        times_(relation.edge_times ? relation.edge_times : relation.source_times) {}

  /// `deadline` may be null if the relation has no times.
  void choose(RowSpan row, std::int64_t count, const Deadline* deadline, RandomStream random,
              std::vector<std::int64_t>& out) {
    if (!times_ && !relation_.weights) {
      return picker_.for_each(row, count, options_.replace, random,
                              [&](std::int64_t at) { out.push_back(at); });
    }
    open_.clear();
    for (std::int64_t at = row.start; at < row.end(); ++at) {
      if (is_in_time(at, deadline) && (!relation_.weights || weight(at) > 0)) open_.push_back(at);
    }
    if (count >= 0 && times_ && options_.most_recent && count < std::ssize(open_)) {
      const auto time = [&](std::int64_t at) { return std::pair(time_of(at), at); };
      if (!std::ranges::is_sorted(open_, {}, time)) std::ranges::sort(open_, {}, time);
      open_.erase(open_.begin(), open_.end() - count);
    }
    const RowSpan open = {0, std::ssize(open_)};
    if (relation_.weights && Picker::has_choice(open, count, options_.replace)) {
      return draw_by_weight(count, random, out);
    }
    picker_.for_each(open, count, options_.replace, random,
                     [&](std::int64_t i) { out.push_back(open_[i]); });
  }

  bool is_in_time(std::int64_t at, const Deadline* deadline) const {
    if (!times_) return true;
    const std::int64_t key = time_of(at);
    return deadline->count_within(&key, 1, times_->dtype == DType::float64) == 1;
  }

  const PatternReader reader;

 private:
  void draw_by_weight(std::int64_t count, RandomStream& random, std::vector<std::int64_t>& out) {
    const std::int64_t size = std::ssize(open_);
    weights_.resize(2 * size);
    for (std::int64_t i = 0; i < size; ++i) weights_[i] = weight(open_[i]);
    accumulate_weights(weights_.data(), size, weights_.data() + size);
    if (options_.replace) {
      for (; count > 0; --count) out.push_back(open_[draw_by_sums(&weights_[size], size, random)]);
      return;
    }
    const auto weight_of = [&](std::int64_t i) { return weights_[i]; };
    for (const auto& [time, i] : picker_.race_by_weight(size, count, random, weight_of)) {
      out.push_back(open_[i]);
    }
  }

  std::int64_t time_of(std::int64_t at) const {
    const std::int64_t item = relation_.edge_times ? at : reader.column(at);
    require<std::out_of_range>(item < times_->size(), kOp, ": item ", item, " has no time");
    require(times_->dtype == DType::int64 ||
                !std::isnan(static_cast<const double*>(times_->data)[item]),
            kOp, ": the times hold NaN at position ", item);
    return time_key(*times_, item);
  }

  double weight(std::int64_t at) const {
    const void* data = relation_.weights->data;
    const double value = relation_.weights->dtype == DType::float32
                             ? static_cast<const float*>(data)[at]
                             : static_cast<const double*>(data)[at];
    require(value >= 0 && std::isfinite(value), kOp, ": weight ", at, " is ", value,
            ", but it must be finite and not negative");
    return value;
  }

  const SampledRelation& relation_;
  const PatternSampling& options_;
  std::optional<Input> times_;
  Picker picker_;
  std::vector<std::int64_t> open_;
  std::vector<double> weights_;
};

class PatternSampler {
 public:
  explicit PatternSampler(const PatternSampling& options)
      : options_(options), labels_(options.node_types), random_(options.seed, 0) {}

  void plant(const Seeds& seeds, bool needs_times) {
    check_type(seeds.type);
    std::vector<std::int64_t> ids(seeds.nodes.size());
    require(!needs_times || seeds.times, kOp, ": the seeds need times");
    if (needs_times) check_times("seed times", *seeds.times, std::ssize(ids));
    for (std::int64_t i = 0; i < std::ssize(ids); ++i) {
      require<std::out_of_range>(seeds.nodes[i] >= 0 && seeds.nodes[i] <= kNodeMask, kOp,
                                 ": a seed is ", seeds.nodes[i]);
      require(trees_ >> (63 - kNodeBits) == 0, kOp, ": there are too many disjoint seeds");
      ids[i] = seeds.nodes[i] | (options_.disjoint ? trees_++ << kNodeBits : 0);
      if (needs_times) deadlines_.emplace_back(*seeds.times, i);
    }
    labels_[seeds.type].append(ids);
  }

  void check_type(int type) const {
    require<std::out_of_range>(type >= 0 && type < options_.node_types, kOp,
                               ": there is no node type ", type);
  }

  const std::vector<std::int64_t>& ids(int type) const { return labels_[type].ids(); }

  /// Draws the edges into the targets that have the labels from `begin` up to `end`.
  void draw(const SampledRelation& relation, std::int64_t count, std::int64_t begin,
            std::int64_t end, TypedSample::Edges& edges) {
    RowChooser chooser(relation, options_);
    const std::vector<std::int64_t>& targets = ids(relation.graph.target_type);
    const std::int64_t before = std::ssize(edges.positions);
    for (std::int64_t i = begin; i < end; ++i) {
      chooser.reader.prefetch_row(targets[std::min(i + kRowsAhead, end - 1)] & kNodeMask);
      chooser.choose(chooser.reader.row(targets[i] & kNodeMask), count, deadline_of(targets[i]),
                     {random_.bits(), 0}, edges.positions);
      edges.targets.resize(edges.positions.size(), i);
    }
    const std::int64_t after = std::ssize(edges.positions);
    edges.sources.resize(after);
    for (std::int64_t i = before; i < after; ++i) {
      prefetch_entry(relation.graph.edges.columns, edges.positions[std::min(i + 32, after - 1)]);
      edges.sources[i] = id_of(chooser, edges.positions[i], targets[edges.targets[i]]);
    }
    labels_[relation.graph.source_type].relabel(std::span(edges.sources).subspan(before));
    edges.per_hop.push_back(after - before);
  }

  TypedSample::Edges induce(const SampledRelation& relation) const {
    const RowChooser chooser(relation, options_);
    const std::vector<std::int64_t>& targets = ids(relation.graph.target_type);
    TypedSample::Edges edges;
    for (std::int64_t i = 0; i < std::ssize(targets); ++i) {
      const RowSpan row = chooser.reader.row(targets[i] & kNodeMask);
      for (std::int64_t at = row.start; at < row.end(); ++at) {
        const std::int64_t label =
            labels_[relation.graph.source_type].find(id_of(chooser, at, targets[i]));
        if (label < 0 || !chooser.is_in_time(at, deadline_of(targets[i]))) continue;
        edges.sources.push_back(label);
        edges.targets.push_back(i);
        edges.positions.push_back(at);
      }
    }
    return edges;
  }

 private:
  static std::int64_t id_of(const RowChooser& chooser, std::int64_t at, std::int64_t target) {
    const std::int64_t node = chooser.reader.column(at);
    require<std::out_of_range>(node <= kNodeMask, kOp, ": the node id ", node, " is too large");
    return node | (target & ~kNodeMask);
  }

  const Deadline* deadline_of(std::int64_t id) const {
    return deadlines_.empty() ? nullptr : &deadlines_[id >> kNodeBits];
  }

  const PatternSampling& options_;
  std::vector<GrowingLabels> labels_;
  std::vector<Deadline> deadlines_;
  std::int64_t trees_ = 0;
  RandomStream random_;
};

/// Returns whether the relation has times.
bool check_relation(const SampledRelation& relation, std::size_t hops,
                    const PatternSampling& options) {
  require(relation.fanouts.size() == hops, kOp,
          ": every relation must have the same number of hops");
  for (const std::int64_t fanout : relation.fanouts) {
    require(fanout >= -1, kOp, ": a fan-out is ", fanout, ", but it must be -1 or more");
    if (options.replace) require_memory(kOp, 24 * static_cast<double>(fanout));
  }
  for (const auto& list : {relation.weights, relation.edge_times}) {
    require(!list || list->size() == relation.graph.edges.size(), kOp,
            ": there must be a weight, or a time, for each of ", relation.graph.edges.size(),
            " edges");
  }
  if (relation.weights) check_full_precision(kOp, relation.weights->dtype);
  const auto& times = relation.edge_times ? relation.edge_times : relation.source_times;
  require<TypeError>(!times || size_of(times->dtype) == 8, kOp, ": times must be int64 or float64");
  require(!times || options.disjoint, kOp, ": times need disjoint trees");
  return times.has_value();
}

}  // namespace

TypedSample sample_patterns(std::span<const SampledRelation> relations,
                            std::span<const Seeds> seeds, const PatternSampling& options) {
  require(options.node_types >= 0, kOp, ": the number of node types is negative");
  PatternSampler sampler(options);
  const std::size_t hops = relations.empty() ? 0 : relations[0].fanouts.size();
  bool has_times = false;
  for (const SampledRelation& relation : relations) {
    sampler.check_type(relation.graph.source_type);
    sampler.check_type(relation.graph.target_type);
    has_times |= check_relation(relation, hops, options);
  }
  for (const Seeds& part : seeds) sampler.plant(part, has_times);

  TypedSample sample;
  sample.edges.resize(relations.size());
  sample.nodes_per_hop.resize(options.node_types);
  std::vector<std::int64_t> ends(options.node_types);
  for (std::size_t hop = 0; hop <= hops; ++hop) {
    const std::vector<std::int64_t> begins = ends;
    for (int type = 0; type < options.node_types; ++type) {
      ends[type] = std::ssize(sampler.ids(type));
      sample.nodes_per_hop[type].push_back(ends[type] - begins[type]);
    }
    for (std::size_t i = 0; hop < hops && i < relations.size(); ++i) {
      const int type = relations[i].graph.target_type;
      sampler.draw(relations[i], relations[i].fanouts[hop], begins[type], ends[type],
                   sample.edges[i]);
    }
  }
  for (std::size_t i = 0; options.induced && i < relations.size(); ++i) {
    sample.edges[i] = sampler.induce(relations[i]);
  }
  for (int type = 0; type < options.node_types; ++type) {
    std::vector<std::int64_t>& nodes = sample.nodes.emplace_back(sampler.ids(type));
    if (!options.disjoint) continue;
    std::vector<std::int64_t>& trees = sample.trees.emplace_back(nodes);
    for (std::int64_t& node : nodes) node &= kNodeMask;
    for (std::int64_t& tree : trees) tree >>= kNodeBits;
  }
  return sample;
}

void sample_entries(std::span<const std::int64_t> offsets, Indices rows, std::int64_t count,
                    double factor, std::uint64_t seed, const Result& positions) {
  require(count > 0 || factor >= 0, kOp, ": factor is ", factor, ", but it must not be negative");
  const Indices unread(static_cast<const std::int64_t*>(nullptr),
                       offsets.empty() ? 0 : offsets.back());
  const PatternReader reader(kOp, {offsets, unread, 0});
  Picker picker;
  std::vector<std::int64_t> found;
  for (std::int64_t i = 0; i < rows.size(); ++i) {
    const RowSpan row = reader.row(rows[i]);
    const double share = std::ceil(std::min(factor, 1.0) * static_cast<double>(row.size));
    if (row.size > kMostLabels) require_memory(kOp, 8 * static_cast<double>(row.size));
    picker.for_each(row, count > 0 ? count : static_cast<std::int64_t>(share), false,
                    RandomStream(seed, i), [&](std::int64_t at) { found.push_back(at); });
  }
  std::ranges::copy(found, positions.allocate(std::ssize(found)));
}

}  // namespace edgewise
