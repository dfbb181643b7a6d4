// Per-edge factors in a walk's order, kept from one SpMM to the next. Bringing them into that order
// reads at random, while confirming that what they were made from is unchanged only streams.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "graph/walk.h"
#include "runtime/memory.h"

namespace edgewise {

/// A weight for each edge, a scale for each source and one for each target. Any may be absent.
using WeightParts = std::array<std::optional<Input>, 3>;

/// It has no lock, which a fork could leave held. A thread takes an entry out while it uses it, and
/// another that wants the same meanwhile does without.
class KeptWeights {
 public:
  struct Entry {
    RowOrder order = RowOrder::by_id;
    std::uint64_t fingerprint = 0;
    /// Private copies, held in `storages`.
    WeightParts parts;
    std::array<Storage, 3> storages;
    /// For the taker of a new entry to fill, from `parts`.
    Storage sorted;
    std::int64_t bytes = 0;
    int lookups_since_use = 0;
  };

  KeptWeights() = default;
  KeptWeights(const KeptWeights&) = delete;
  KeptWeights& operator=(const KeptWeights&) = delete;
  ~KeptWeights();

  /// The entry that was made from exactly these bytes. Failing that, a new one with nothing sorted
  /// yet, if they seem likely to come again; or else null.
  std::unique_ptr<Entry> take(RowOrder order, const WeightParts& parts, Executor& executor);
  void put(std::unique_ptr<Entry> entry);

  /// Of the entries that are not taken out.
  std::int64_t bytes() const { return bytes_; }

 private:
  std::unique_ptr<Entry> exchange(std::atomic<Entry*>& place, std::unique_ptr<Entry> entry);
  bool expects_again(std::uint64_t fingerprint);

  /// Two, for a model that alternates between two weightings of one graph.
  std::array<std::atomic<Entry*>, 2> places_ = {};
  std::array<std::atomic<std::uint64_t>, 2> missed_ = {};
  std::atomic<std::uint64_t> misses_{0};
  std::atomic<std::int64_t> bytes_{0};
};

}  // namespace edgewise
