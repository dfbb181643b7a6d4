// Sampling around links, and around negative examples drawn for them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "edgewise/sampling.h"

namespace edgewise {

/// `binary` draws both ends of each negative link, and `triplet` only other targets.
enum class NegativeMode : std::uint8_t { none, binary, triplet };

/// Negatives are drawn from all nodes, so one can happen to be a real edge. Where nodes have times,
/// they are drawn from those no later than the link, or failing any, are the earliest.
struct Negatives {
  NegativeMode mode = NegativeMode::none;
  /// For each link; the total is rounded up. Negative j belongs to link j modulo their number.
  double amount = 1;
  /// One for each node. Uniform by default.
  std::optional<std::span<const double>> source_weights = {};
  std::optional<std::span<const double>> target_weights = {};
};

/// Copies share their memory, and any number of threads may use one sampler at once.
class LinkSampler {
 public:
  LinkSampler(NeighborSampler sampler, int source_type, int target_type,
              const Negatives& negatives);

  /// The seeds are the ends of the links and of their negatives: sorted and without repeats, unless
  /// the trees are disjoint. Then each node's tree is the number of the link it belongs to.
  /// In `Sample::link_ends`, each side's negatives follow its positives.
  Sample sample(Indices sources, Indices targets, const std::optional<Input>& times,
                std::uint64_t random_seed, Executor& executor = default_executor(),
                EdgeRooms rooms = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace edgewise
