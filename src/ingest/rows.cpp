// Each thread reads the whole list and keeps the edges of its own rows. It deals them into buckets
// that fit the cache, and then sorts each bucket by radix: by source, and last by row.
#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <type_traits>

#include "ingest/ingest.h"
#include "runtime/memory.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr int kBucketBits = 10;
constexpr int kDigitBits = 11;

struct Plain {
  std::uint32_t source;
  std::uint32_t row;
};

struct Weighted : Plain {
  float weight;
};

struct Numbered : Plain {
  std::int64_t edge;
};

/// Half the size, for graphs of up to four million nodes. The bucket tells the rest of the row.
struct Packed {
  std::uint32_t source : 32 - kBucketBits;
  std::uint32_t row : kBucketBits;
};

template <typename Entry>
constexpr bool kHasValue = sizeof(Entry) > sizeof(Plain);

/// Stable. Returns whichever of the two arrays holds the result.
template <typename Entry>
Entry* sort_bucket(Entry* entries, Entry* spare, std::int64_t count) {
  constexpr int kDigits = 3;
  const auto digit = [](const Entry& entry, int place) {
    return place == kDigits ? entry.row % (1U << kBucketBits)
                            : (entry.source >> (place * kDigitBits)) % (1U << kDigitBits);
  };
  std::array<std::array<std::int64_t, 1 << kDigitBits>, kDigits + 1> counts = {};
  std::uint32_t source_bits = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    source_bits |= entries[i].source;
    for (const int place : {0, 1, kDigits}) ++counts[place][digit(entries[i], place)];
  }
  const auto pass = [&](auto place) {
    auto& places = counts[place];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::int64_t{0});
    for (std::int64_t i = 0; i < count; ++i) {
      const Entry entry = entries[i];
      spare[places[digit(entry, place)]++] = entry;
    }
    std::swap(entries, spare);
  };
  pass(std::integral_constant<int, 0>());
  if (std::bit_width(source_bits) > kDigitBits) pass(std::integral_constant<int, 1>());
  if (std::bit_width(source_bits) > 2 * kDigitBits) {
    for (std::int64_t i = 0; i < count; ++i) ++counts[2][digit(entries[i], 2)];
    pass(std::integral_constant<int, 2>());
  }
  pass(std::integral_constant<int, kDigits>());
  return entries;
}

float merged(const Weighted* begin, const Weighted* end, Merge merge) {
  double total = begin->weight;
  for (const Weighted* entry = begin + 1; entry != end; ++entry) {
    const double weight = entry->weight;
    total = merge == Merge::min   ? std::min(total, weight)
            : merge == Merge::max ? std::max(total, weight)
                                  : total + weight;
  }
  return static_cast<float>(merge == Merge::mean ? total / static_cast<double>(end - begin)
                                                 : total);
}

template <typename Entry>
class Collector {
 public:
  Collector(const EdgeList& edges, const RowWindow& window)
      : edges_(edges), window_(window), entries_(window.offsets.back() - window.offsets[0]) {}

  std::int64_t buckets() const { return ceil_div(std::ssize(window_.sizes), 1 << kBucketBits); }

  std::int64_t start_of(std::int64_t bucket) const {
    return window_.offsets[first_row(bucket)] - window_.offsets[0];
  }

  void deal(std::int64_t begin, std::int64_t end) const {
    std::vector<std::int64_t> places(end);
    for (std::int64_t bucket = begin; bucket < end; ++bucket) places[bucket] = start_of(bucket);
    const auto low = static_cast<std::uint32_t>(first_row(begin));
    const auto rows = static_cast<std::uint32_t>(first_row(end)) - low;
    constexpr std::size_t kBatch = 1024;
    std::array<std::conditional_t<std::is_same_v<Entry, Packed>, Plain, Entry>, 2 * kBatch + 1>
        kept;
    for (std::size_t first = 0; first < edges_.sources.size(); first += kBatch) {
      std::size_t count = 0;
      // Without a branch, since whose an edge is cannot be predicted.
      const auto offer = [&](std::size_t edge, std::int32_t from, std::int32_t to, bool exists) {
        kept[count].source = from;
        kept[count].row = static_cast<std::uint32_t>(to - window_.first);
        if constexpr (std::is_same_v<Entry, Weighted>) kept[count].weight = edges_.weights[edge];
        if constexpr (std::is_same_v<Entry, Numbered>) {
          kept[count].edge = static_cast<std::int64_t>(edge);
        }
        count += static_cast<std::size_t>(exists & (kept[count].row - low < rows));
      };
      for (std::size_t e = first; e < std::min(first + kBatch, edges_.sources.size()); ++e) {
        const std::int32_t source = edges_.sources[e];
        const std::int32_t target = edges_.targets[e];
        offer(e, source, target, true);
        if (edges_.is_undirected) offer(e, target, source, source != target);
      }
      for (std::size_t i = 0; i < count; ++i) {
        const std::int64_t place = places[kept[i].row >> kBucketBits]++;
        require(place < start_of(end), "import: the offsets are not those of these edges");
        if constexpr (std::is_same_v<Entry, Packed>) {
          entries_[place] = {kept[i].source, kept[i].row};
        } else {
          entries_[place] = kept[i];
        }
      }
    }
    for (std::int64_t bucket = begin; bucket < end; ++bucket) {
      require(places[bucket] == start_of(bucket + 1),
              "import: the offsets are not those of these edges");
    }
  }

  /// Writes at the bucket's own start, and returns how many.
  template <typename Merger, typename Value>
  std::int64_t finish(std::int64_t bucket, const Merger& merge, std::int32_t* sources,
                      Value* values, std::vector<Entry>& spare) const {
    const std::int64_t start = start_of(bucket);
    const std::int64_t count = start_of(bucket + 1) - start;
    if (std::ssize(spare) < count) spare.resize(count);
    const Entry* entry = sort_bucket(entries_.data() + start, spare.data(), count);
    const Entry* end = entry + count;
    std::int64_t* sizes = window_.sizes.data() + first_row(bucket);
    std::int64_t place = start;
    for (const Entry* next = entry; entry != end; entry = next, ++place) {
      while (next != end && next->source == entry->source && next->row == entry->row) ++next;
      sources[place] = static_cast<std::int32_t>(entry->source);
      if constexpr (kHasValue<Entry>) values[place] = merge(entry, next);
      ++sizes[entry->row % (1U << kBucketBits)];
    }
    return place - start;
  }

 private:
  std::int64_t first_row(std::int64_t bucket) const {
    return std::min<std::int64_t>(bucket << kBucketBits, std::ssize(window_.sizes));
  }

  const EdgeList& edges_;
  const RowWindow& window_;
  Buffer<Entry> entries_;
};

/// `merge` gives the value of a run of equal edges, which are in the order of the list.
template <typename Entry, typename Merger, typename Value>
std::int64_t collect(const EdgeList& edges, const RowWindow& window, const Merger& merge,
                     std::int32_t* sources, Value* values, Executor& executor) {
  require(
      window.offsets.size() == window.sizes.size() + 1 && std::ranges::is_sorted(window.offsets),
      "import: a window needs ascending offsets, one more than its rows");
  const Collector<Entry> collector(edges, window);
  const std::int64_t buckets = collector.buckets();
  const std::int64_t shares = std::min<std::int64_t>({executor.concurrency(), buckets, 8});
  parallel_each(executor, shares, [&](std::int64_t share) {
    const auto [begin, end] = nth_share(share, shares, buckets);
    collector.deal(begin, end);
  });
  std::ranges::fill(window.sizes, 0);
  std::vector<std::int64_t> counts(buckets);
  parallel_for(executor, buckets, 8, [&](std::int64_t begin, std::int64_t end) {
    std::vector<Entry> spare;
    for (std::int64_t i = begin; i < end; ++i)
      counts[i] = collector.finish(i, merge, sources, values, spare);
  });
  std::int64_t total = 0;
  for (std::int64_t bucket = 0; bucket < buckets; total += counts[bucket++]) {
    const std::int64_t start = collector.start_of(bucket);
    if (start == total) continue;
    std::copy_n(sources + start, counts[bucket], sources + total);
    if constexpr (kHasValue<Entry>) std::copy_n(values + start, counts[bucket], values + total);
  }
  return total;
}

void check_sizes(const EdgeList& edges) {
  require(edges.sources.size() == edges.targets.size() &&
              (edges.weights.empty() || edges.weights.size() == edges.sources.size()),
          "import: the sources, targets and weights differ in number");
}

}  // namespace

void count_rows(const EdgeList& edges, std::span<std::int64_t> offsets) {
  check_sizes(edges);
  std::ranges::fill(offsets, 0);
  const std::int64_t nodes = std::ssize(offsets) - 1;
  // Only a count's lowest byte is touched for each edge, so more of them fit the cache.
  std::vector<std::uint8_t> low_bytes(offsets.size());
  const auto count = [low = low_bytes.data(), offsets](std::int64_t node) {
    if (++low[node + 1] == 0) offsets[node + 1] += 256;
  };
  const auto [sources, targets, weights, is_undirected] = edges;
  for (std::size_t e = 0; e < sources.size(); ++e) {
    const std::int32_t source = sources[e];
    const std::int32_t target = targets[e];
    require<std::out_of_range>(std::min(source, target) >= 0 && std::max(source, target) < nodes,
                               "import: edge ", e, " leaves the ", nodes, " nodes");
    count(target);
    if (is_undirected && source != target) count(source);
  }
  std::ranges::transform(offsets, low_bytes, offsets.begin(), std::plus());
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
}

std::int64_t collect_rows(const EdgeList& edges, const RowWindow& window, Merge merge,
                          std::int32_t* sources, float* weights, Executor& executor) {
  check_sizes(edges);
  const auto merger = [merge](const Weighted* begin, const Weighted* end) {
    return merged(begin, end, merge);
  };
  if (!edges.weights.empty()) {
    return collect<Weighted>(edges, window, merger, sources, weights, executor);
  }
  const auto bits_of = [](std::span<const std::int32_t> ends) {
    return std::accumulate(ends.begin(), ends.end(), 0, std::bit_or());
  };
  return (bits_of(edges.sources) | bits_of(edges.targets)) >> (32 - kBucketBits) == 0
             ? collect<Packed>(edges, window, merger, sources, weights, executor)
             : collect<Plain>(edges, window, merger, sources, weights, executor);
}

std::int64_t collect_earliest(const EdgeList& edges, std::span<const std::int64_t> times,
                              const RowWindow& window, std::int32_t* sources, std::int64_t* places,
                              Executor& executor) {
  check_sizes(edges);
  require(times.size() == edges.sources.size(), "import: each edge needs a time");
  const auto earliest = [times](const Numbered* begin, const Numbered* end) {
    const auto time_of = [times](const Numbered& entry) { return times[entry.edge]; };
    return std::ranges::min_element(begin, end, {}, time_of)->edge;
  };
  return collect<Numbered>(edges, window, earliest, sources, places, executor);
}

}  // namespace edgewise
