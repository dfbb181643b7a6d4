// The diagonals of the powers of P = A / totals, without any power.
//
// A walk that returns to v after a + b steps is at some u after a of them, so P^(a+b)[v, v] is the
// sum of P^a[v, u] P^b[u, v]. Each half needs only the nodes within half the steps of v. The second
// half is a column of a power. The first is the same column for the reversed edges, times
// total[u] / total[v], and so an undirected graph needs only one. Eight nodes share each pass.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "edgewise/encodings.h"
#include "edgewise/sparse.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/parallel.h"
#include "runtime/shelf.h"

namespace edgewise {
namespace {

constexpr std::string_view kReturns = "random_walk_pe";
constexpr std::int64_t kStarts = 8;

/// A number for each start.
struct alignas(kCacheLine) Odds {
  std::array<double, kStarts> of = {};
};

struct NeighborLists {
  std::vector<std::int64_t> offsets;
  std::vector<std::int64_t> nodes;

  NeighborLists(const Entries& entries, bool merges_repeats, Executor& executor) {
    std::vector<std::int64_t> moved;
    std::vector<std::int64_t> runs;
    const Result merged(runs);
    sort_entries(entries, std::nullopt, IndexWidth::wide, {offsets, nodes}, moved,
                 merges_repeats ? &merged : nullptr, executor);
  }

  std::span<const std::int64_t> of(std::int64_t node) const {
    return {nodes.data() + offsets[node], nodes.data() + offsets[node + 1]};
  }

  bool operator==(const NeighborLists&) const = default;
};

/// Some columns of a power, which are zero but for the nodes that have been reached.
class PowerColumns {
 public:
  /// `ahead` lists where a node's edges lead, and `behind` where they come from.
  PowerColumns(const NeighborLists& ahead, const NeighborLists& behind,
               std::span<const double> totals)
      : ahead_(ahead),
        behind_(behind),
        totals_(totals),
        now_(totals.size()),
        before_(totals.size()),
        is_reached_(totals.size()) {}

  /// Becomes those columns of the identity.
  void restart(Range starts) {
    for (const std::int64_t node : reached_) {
      now_[node] = before_[node] = {};
      is_reached_[node] = 0;
    }
    reached_.clear();
    explored_ = 0;
    for (std::int64_t node = starts.begin; node < starts.end; ++node) {
      reach(node);
      now_[node].of[node - starts.begin] = 1;
    }
  }

  void step() {
    for (const std::size_t end = reached_.size(); explored_ < end; ++explored_) {
      for (const std::int64_t node : behind_.of(reached_[explored_])) reach(node);
    }
    now_.swap(before_);
    for (const std::int64_t node : reached_) {
      Odds sum;
      for (const std::int64_t next : ahead_.of(node)) {
        for (std::int64_t i = 0; i < kStarts; ++i) sum.of[i] += before_[next].of[i];
      }
      const double share = 1 / totals_[node];
      for (std::int64_t i = 0; i < kStarts; ++i) now_[node].of[i] = share * sum.of[i];
    }
  }

  /// The sums of total * this * other, for the other's last power and for its present one.
  std::array<Odds, 2> meet(const PowerColumns& other) const {
    std::array<Odds, 2> sums;
    for (const std::int64_t node : reached_) {
      const double total = totals_[node];
      for (std::int64_t i = 0; i < kStarts; ++i) {
        const double weighted = total * now_[node].of[i];
        sums[0].of[i] += weighted * other.before_[node].of[i];
        sums[1].of[i] += weighted * other.now_[node].of[i];
      }
    }
    return sums;
  }

 private:
  void reach(std::int64_t node) {
    if (std::exchange(is_reached_[node], 1) == 0) reached_.push_back(node);
  }

  const NeighborLists& ahead_;
  const NeighborLists& behind_;
  std::span<const double> totals_;
  std::vector<Odds> now_;
  std::vector<Odds> before_;
  std::vector<std::uint8_t> is_reached_;
  std::vector<std::int64_t> reached_;
  std::size_t explored_ = 0;
};

/// One thread's working memory.
class ReturningWalks {
 public:
  ReturningWalks(const NeighborLists& ahead, const NeighborLists& behind,
                 std::span<const double> totals)
      : totals_(totals), homeward_(ahead, behind, totals) {
    if (ahead != behind) outward_.emplace(behind, ahead, totals);
  }

  void write(Range starts, std::int64_t steps, double* out) {
    homeward_.restart(starts);
    if (outward_) outward_->restart(starts);
    for (std::int64_t step = 0; step < steps;) {
      homeward_.step();
      if (outward_) outward_->step();
      for (const Odds& sums : homeward_.meet(outward_ ? *outward_ : homeward_)) {
        for (std::int64_t node = starts.begin; node < starts.end && step < steps; ++node) {
          out[node * steps + step] = sums.of[node - starts.begin] / totals_[node];
        }
        ++step;
      }
    }
  }

 private:
  std::span<const double> totals_;
  PowerColumns homeward_;
  std::optional<PowerColumns> outward_;
};

std::vector<double> totals_at(Indices sources, std::span<const double> weights,
                              std::int64_t num_nodes) {
  require(weights.empty() || std::ssize(weights) == sources.size(), kReturns, ": there are ",
          weights.size(), " weights for ", sources.size(), " edges");
  std::vector<double> totals(num_nodes);
  for (std::int64_t i = 0; i < sources.size(); ++i) {
    totals[sources[i]] += weights.empty() ? 1 : weights[i];
  }
  for (double& total : totals) {
    require(std::isfinite(total), kReturns, ": the weights must be finite");
    total = std::max(total, 1.0);
  }
  return totals;
}

}  // namespace

void return_probabilities(Indices sources, Indices targets, std::span<const double> weights,
                          std::int64_t num_nodes, const ReturnOptions& options, double* out,
                          Executor& executor) {
  const std::int64_t steps = options.steps;
  require(steps >= 0, kReturns, ": walk_length is ", steps, ", but it must not be negative");
  const bool merges = options.merges_repeats;
  const NeighborLists ahead({sources, targets, num_nodes, num_nodes}, merges, executor);
  const NeighborLists behind({targets, sources, num_nodes, num_nodes}, merges, executor);
  const std::vector<double> totals = totals_at(sources, weights, num_nodes);
  Shelf<ReturningWalks> spares(executor.concurrency());
  const std::int64_t grain = grain_for(sources.size() * steps);
  parallel_each(executor, ceil_div(num_nodes, kStarts), grain, [&](std::int64_t piece) {
    std::unique_ptr<ReturningWalks> walks = spares.take();
    if (!walks) walks = std::make_unique<ReturningWalks>(ahead, behind, totals);
    walks->write(nth_piece(piece, kStarts, num_nodes), steps, out);
    spares.put(std::move(walks));
  });
}

}  // namespace edgewise
