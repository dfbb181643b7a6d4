#include <algorithm>
#include <vector>

#include "edgewise/subgraphs.h"
#include "sampling/growing_labels.h"
#include "sampling/picker.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "hgt_sample";
constexpr double kSampled = -1;

/// The nodes of one type that have been met, with their budgets.
class Budgets {
 public:
  /// Overwrites `ids`. A share of kSampled takes a node out of the draws.
  void add(std::vector<std::int64_t>& ids, const std::vector<double>& shares) {
    labels_.relabel(ids);
    budgets_.resize(labels_.ids().size());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (budgets_[ids[i]] != kSampled) budgets_[ids[i]] += shares[i];
      if (shares[i] == kSampled) budgets_[ids[i]] = kSampled;
    }
  }

  void draw(std::int64_t count, RandomStream random, std::vector<std::int64_t>& sampled) {
    Picker picker;
    const auto winners = picker.race_by_weight(std::ssize(budgets_), count, random, [&](auto i) {
      return budgets_[i] > 0 ? budgets_[i] * budgets_[i] : 0;
    });
    std::ranges::sort(winners);
    for (const auto& [time, i] : winners) {
      sampled.push_back(labels_.ids()[i]);
      budgets_[i] = kSampled;
    }
  }

 private:
  GrowingLabels labels_;
  std::vector<double> budgets_;
};

class BudgetSampler {
 public:
  BudgetSampler(std::int64_t row_limit, std::uint64_t seed)
      : row_limit_(row_limit), random_(seed, 0) {}

  RandomStream new_stream() { return {random_.bits(), 0}; }

  void share_out(const Pattern& edges, std::span<const std::int64_t> targets, Budgets& budgets) {
    const PatternReader reader(kOp, edges);
    std::vector<std::int64_t> sources;
    std::vector<double> shares;
    for (const std::int64_t target : targets) {
      picker_.for_each(reader.row(target), row_limit_, false, new_stream(),
                       [&](std::int64_t at) { sources.push_back(reader.column(at)); });
      shares.resize(sources.size(), 1 / static_cast<double>(sources.size() - shares.size()));
    }
    budgets.add(sources, shares);
  }

  TypedSample::Edges induce(const Pattern& edges, std::span<const std::int64_t> sources,
                            std::span<const std::int64_t> targets) {
    const PatternReader reader(kOp, edges);
    labels_.forget(2 * std::ssize(sources));
    labels_.remember(sources.data(), 0, std::ssize(sources));
    TypedSample::Edges found;
    for (std::int64_t i = 0; i < std::ssize(targets); ++i) {
      const RowSpan row = reader.row(targets[i]);
      picker_.for_each(row, row_limit_, false, new_stream(), [&](std::int64_t at) {
        const std::int64_t label = labels_.find(reader.column(at));
        if (label < 0) return;
        found.sources.push_back(label);
        found.positions.push_back(at);
      });
      found.targets.resize(found.sources.size(), i);
    }
    return found;
  }

 private:
  std::int64_t row_limit_;
  RandomStream random_;
  Picker picker_;
  HashedLabels labels_;
};

void check_schema(std::span<const BudgetedType> types, std::span<const TypedEdges> relations) {
  for (const BudgetedType& type : types) {
    require(type.counts.size() == types[0].counts.size() &&
                std::ranges::all_of(type.counts, [](std::int64_t count) { return count >= 0; }),
            kOp, ": every node type needs a count for each hop, and none may be negative");
  }
  for (const TypedEdges& relation : relations) {
    for (const int type : {relation.source_type, relation.target_type}) {
      require<std::out_of_range>(type >= 0 && type < std::ssize(types), kOp,
                                 ": there is no node type ", type);
    }
  }
}

}  // namespace

TypedSample sample_by_budget(std::span<const BudgetedType> types,
                             std::span<const TypedEdges> relations, std::int64_t row_limit,
                             std::uint64_t seed) {
  check_schema(types, relations);
  BudgetSampler sampler(row_limit, seed);
  TypedSample sample;
  std::vector<Budgets> budgets(types.size());
  for (std::size_t type = 0; type < types.size(); ++type) {
    std::vector<std::int64_t> seeds(types[type].seeds.size());
    for (std::int64_t i = 0; i < std::ssize(seeds); ++i) {
      seeds[i] = types[type].seeds[i];
      require<std::out_of_range>(seeds[i] >= 0, kOp, ": a seed is ", seeds[i]);
    }
    sample.nodes.push_back(seeds);
    budgets[type].add(seeds, std::vector(seeds.size(), kSampled));
  }
  std::vector<std::size_t> done(types.size());
  for (std::size_t hop = 0; !types.empty() && hop < types[0].counts.size(); ++hop) {
    for (const auto& [source, target, edges] : relations) {
      sampler.share_out(edges, std::span(sample.nodes[target]).subspan(done[target]),
                        budgets[source]);
    }
    for (std::size_t type = 0; type < types.size(); ++type) {
      done[type] = sample.nodes[type].size();
      budgets[type].draw(types[type].counts[hop], sampler.new_stream(), sample.nodes[type]);
    }
  }
  for (const auto& [source, target, edges] : relations) {
    sample.edges.push_back(sampler.induce(edges, sample.nodes[source], sample.nodes[target]));
  }
  return sample;
}

}  // namespace edgewise
