#include "graph/kept_weights.h"

#include <algorithm>
#include <cstring>

#include "runtime/parallel.h"
#include "runtime/same_bytes.h"

namespace edgewise {
namespace {

constexpr int kMaxIdleLookups = 8;

std::int64_t bytes_in(const Input& array) { return array.size() * size_of(array.dtype); }

/// From a few values. It tells most new weights at once, but equal ones prove nothing.
std::uint64_t fingerprint_of(const WeightParts& parts) {
  constexpr std::int64_t kSamples = 16;
  std::uint64_t hash = 0;
  for (const std::optional<Input>& part : parts) {
    ++hash;
    if (!part) continue;
    const std::int64_t step = part->rows / kSamples + 1;
    for (std::int64_t row = 0; row < part->rows; row += step) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, part->at(row), size_of(part->dtype));
      hash = (hash ^ (hash >> 32) ^ bits) * 0x9e3779b97f4a7c15U;
    }
  }
  return hash;
}

bool has_same_bytes(const std::optional<Input>& kept, const std::optional<Input>& given,
                    Executor& executor) {
  if (!kept || !given) return !kept && !given;
  if (kept->dtype != given->dtype || kept->size() != given->size()) return false;
  return are_same_bytes(kept->data, given->data, bytes_in(*kept), executor);
}

void copy_parts(const WeightParts& parts, KeptWeights::Entry& entry, Executor& executor) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::optional<Input>& part = parts[i];
    if (!part) continue;
    entry.storages[i] = Storage(part->size(), size_of(part->dtype));
    char* copy = entry.storages[i].data();
    parallel_for(executor, bytes_in(*part), kStreamedBytesInGrain, [&](auto begin, auto end) {
      std::memcpy(copy + begin, static_cast<const char*>(part->data) + begin, end - begin);
    });
    entry.parts[i] = Input(copy, part->dtype, part->rows, part->width);
    entry.bytes += bytes_in(*part);
  }
}

}  // namespace

KeptWeights::~KeptWeights() {
  for (std::atomic<Entry*>& place : places_) delete place.load();
}

std::unique_ptr<KeptWeights::Entry> KeptWeights::take(RowOrder order, const WeightParts& parts,
                                                      Executor& executor) {
  const std::uint64_t fingerprint = fingerprint_of(parts);
  const auto same = [&](const auto& kept, const auto& given) {
    return has_same_bytes(kept, given, executor);
  };
  std::unique_ptr<Entry> found;
  bool was_kept = false;
  for (std::atomic<Entry*>& place : places_) {
    std::unique_ptr<Entry> entry = exchange(place, nullptr);
    if (!entry) continue;
    const bool is_alike = entry->fingerprint == fingerprint;
    was_kept = was_kept || is_alike;
    if (!found && is_alike && entry->order == order &&
        std::ranges::equal(entry->parts, parts, same)) {
      found = std::move(entry);
    } else if (++entry->lookups_since_use <= kMaxIdleLookups) {
      exchange(place, std::move(entry));
    }
  }
  if (found || !(expects_again(fingerprint) || was_kept)) return found;
  found = std::make_unique<Entry>();
  found->order = order;
  found->fingerprint = fingerprint;
  copy_parts(parts, *found, executor);
  return found;
}

void KeptWeights::put(std::unique_ptr<Entry> entry) {
  entry->lookups_since_use = 0;
  // Each pushes the one before it along, so the least recently used falls off the end.
  for (std::atomic<Entry*>& place : places_) {
    if (entry) entry = exchange(place, std::move(entry));
  }
}

std::unique_ptr<KeptWeights::Entry> KeptWeights::exchange(std::atomic<Entry*>& place,
                                                          std::unique_ptr<Entry> entry) {
  if (entry) bytes_ += entry->bytes;
  entry.reset(place.exchange(entry.release()));
  if (entry) bytes_ -= entry->bytes;
  return entry;
}

// A graph's first weights are taken to be its constants. Others must be seen twice, so that learned
// weights are not copied at every step.
bool KeptWeights::expects_again(std::uint64_t fingerprint) {
  const bool was_seen = std::find(missed_.begin(), missed_.end(), fingerprint) != missed_.end();
  const std::uint64_t earlier_misses = misses_++;
  missed_[earlier_misses % missed_.size()] = fingerprint;
  return was_seen || earlier_misses == 0;
}

}  // namespace edgewise
