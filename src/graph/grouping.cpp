// A plain counting sort writes to as many places at once as there are keys, and so misses the cache
// on every item. Large inputs are therefore split by the keys' high bits first, into few enough
// buckets for the writes to stream; each bucket is then sorted within the cache.
#include "graph/grouping.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "graph/index_scan.h"
#include "runtime/batched_loop.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::int64_t kBucketItems = 1 << 14;
constexpr int kMaxBucketBits = 9;

template <typename Key>
void offsets_of_ascending(const Key* keys, std::int64_t count, std::int64_t num_keys,
                          std::int64_t* offsets, Executor& executor) {
  offsets[0] = 0;
  std::int64_t* ends = offsets + 1;
  // Each range of items serves the keys that begin in it.
  parallel_for(executor, count, kGrain, [=](std::int64_t begin, std::int64_t end) {
    const std::int64_t first_key = begin == 0 ? 0 : std::int64_t{keys[begin - 1]} + 1;
    const std::int64_t last_key = keys[end - 1];
    if (first_key > last_key) return;
    begin = std::lower_bound(keys + begin, keys + end, first_key) - keys;
    std::fill(ends + first_key, ends + last_key, begin);
    // Storing every position and keeping the last costs less than a branch for each run.
    std::int64_t position = begin;
    read_then_write(
        begin, end, [=](std::int64_t i) { return keys[i]; },
        [&](std::int64_t key) { ends[key] = ++position; });
    ends[last_key] = std::upper_bound(keys + end, keys + count, last_key) - keys;
    for (std::int64_t key = first_key; key < last_key; ++key) {
      ends[key] = begin = std::max(begin, ends[key]);
    }
  });
  std::fill(ends + (count == 0 ? 0 : std::int64_t{keys[count - 1]} + 1), ends + num_keys, count);
}

/// Calls put(cursors[key]++, item) for each item, in three batched steps: see `read_then_write`.
template <typename KeyAt, typename ItemAt, typename Put>
void place_items(std::int64_t begin, std::int64_t end, KeyAt key_at, ItemAt item_at,
                 std::int64_t* cursors, Put put) {
  constexpr std::int64_t kRun = 256;
  std::array<std::int64_t, kRun> places;
  for (; begin < end; begin += kRun) {
    const std::int64_t count = std::min(kRun, end - begin);
    std::int64_t* next = places.data();
    read_then_write(begin, begin + count, key_at,
                    [&](std::int64_t key) { *next++ = cursors[key]++; });
    read_then_write<4>(
        0, count, [&](std::int64_t i) { return std::pair(places[i], item_at(begin + i)); },
        [&](const auto& placed) { put(placed.first, placed.second); });
  }
}

/// Sorts `count` items into out[first...], and writes where each of `num_keys` groups ends.
template <typename Item, typename KeyAt, typename ItemAt>
void counting_sort(std::int64_t count, KeyAt key_at, ItemAt item_at, std::int64_t first,
                   std::int64_t num_keys, std::int64_t* ends, Item* out) {
  std::fill_n(ends, num_keys, 0);
  read_then_write(0, count, key_at, [=](std::int64_t key) { ++ends[key]; });
  for (std::int64_t key = 0; key < num_keys; ++key) {
    const std::int64_t size = ends[key];
    ends[key] = first;
    first += size;
  }
  place_items(0, count, key_at, item_at, ends,
              [=](std::int64_t place, Item item) { out[place] = item; });
}

/// Returns false, having written nothing, if a key is out of range.
template <typename Key, typename Item, typename ItemAt>
bool bucketed_sort(const Key* keys, ItemAt item_at, std::int64_t count, std::int64_t num_keys,
                   std::int64_t* ends, Item* out, Executor& executor) {
  const auto width_of = [](std::int64_t value) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)));
  };
  const int bucket_bits = std::min(kMaxBucketBits, width_of(count / kBucketItems));
  const int shift = std::clamp(width_of(num_keys - 1) - bucket_bits, 0, 32);
  const std::int64_t buckets = ((num_keys - 1) >> shift) + 1;
  const std::int64_t blocks =
      std::min<std::int64_t>(count / kBucketItems, std::int64_t{4} * executor.concurrency());
  const auto block_begin = [=](std::int64_t block) { return count * block / blocks; };

  // cursors[block][bucket]; the spare column counts bad keys, and the rest keeps blocks apart.
  const std::int64_t stride = buckets + 1 + kCacheLine / 8;
  std::vector<std::int64_t> cursors(blocks * stride);
  parallel_each(executor, blocks, [=, all = cursors.data()](std::int64_t block) {
    const auto bucket_at = [=](std::int64_t i) {
      const std::int64_t key = keys[i];
      return has_sign_bit(outside_bit(key, num_keys)) ? buckets : key >> shift;
    };
    read_then_write(block_begin(block), block_begin(block + 1), bucket_at,
                    [sizes = all + block * stride](std::int64_t bucket) { ++sizes[bucket]; });
  });
  std::vector<std::int64_t> bucket_begins(buckets + 1);
  std::int64_t total = 0;
  for (std::int64_t bucket = 0; bucket < buckets; ++bucket) {
    for (std::int64_t block = 0; block < blocks; ++block) {
      total += std::exchange(cursors[block * stride + bucket], total);
    }
    bucket_begins[bucket + 1] = total;
  }
  if (total != count) return false;

  struct Entry {
    std::uint32_t low_key;
    Item item;
  };
  const Buffer<Entry> buffer(count + kCacheLine);
  const std::int64_t low_mask = (std::int64_t{1} << shift) - 1;
  parallel_each(executor, blocks, [=, all = cursors.data(), entries = buffer.data()](auto block) {
    place_items(
        block_begin(block), block_begin(block + 1),
        [=](std::int64_t i) { return std::int64_t{keys[i]} >> shift; },
        [=](std::int64_t i) {
          return Entry{static_cast<std::uint32_t>(keys[i] & low_mask), item_at(i)};
        },
        all + block * stride,
        [=](std::int64_t place, Entry entry) {
          __builtin_prefetch(entries + place + 2 * kCacheLine / sizeof(Entry), 1);
          entries[place] = entry;
        });
  });
  parallel_each(executor, buckets, [&](std::int64_t bucket) {
    const std::int64_t first = bucket_begins[bucket];
    const Entry* entries = buffer.data() + first;
    const std::int64_t first_key = bucket << shift;
    counting_sort(
        bucket_begins[bucket + 1] - first, [=](std::int64_t i) { return entries[i].low_key; },
        [=](std::int64_t i) { return entries[i].item; }, first,
        std::min(low_mask + 1, num_keys - first_key), ends + first_key, out);
  });
  return true;
}

template <typename Key, typename Item, typename ItemAt>
void sort_items(std::string_view op, const Key* keys, ItemAt item_at, std::int64_t count,
                std::int64_t num_keys, std::int64_t* offsets, Item* out, Executor& executor) {
  offsets[0] = 0;
  if (count >= 4 * kBucketItems && num_keys > 0 &&
      bucketed_sort(keys, item_at, count, num_keys, offsets + 1, out, executor)) {
    return;
  }
  check_bounds(op, "index", {keys, count}, num_keys, executor);
  counting_sort(
      count, [=](std::int64_t i) { return keys[i]; }, item_at, 0, num_keys, offsets + 1, out);
}

}  // namespace

Grouping group_by_key(std::string_view op, Indices keys, std::int64_t num_keys,
                      std::optional<Indices> items, Executor& executor) {
  require_memory(op, 8 * static_cast<double>(num_keys));
  const std::int64_t count = keys.size();
  Grouping grouping{Buffer<std::int64_t>(num_keys + 1), {}};
  std::int64_t* offsets = grouping.offsets.data();
  if (is_ascending(keys, executor) && (count == 0 || keys[count - 1] < num_keys)) {
    keys.visit(
        [&](const auto* key) { offsets_of_ascending(key, count, num_keys, offsets, executor); });
    return grouping;
  }
  grouping.items = IndexArray(count, items ? items->is_wide() : needs_wide_index(count));
  keys.visit([&](const auto* key) {
    grouping.items.visit([&]<typename Item>(Item* out) {
      if (items) {
        const auto given = [from = static_cast<const Item*>(items->data())](std::int64_t i) {
          return from[i];
        };
        sort_items(op, key, given, count, num_keys, offsets, out, executor);
      } else {
        const auto position = [](std::int64_t i) { return static_cast<Item>(i); };
        sort_items(op, key, position, count, num_keys, offsets, out, executor);
      }
    });
  });
  return grouping;
}

Grouping group_by_ptr(Indices ptr) {
  if (ptr.is_wide()) {
    const auto* values = static_cast<const std::int64_t*>(ptr.data());
    return {{}, {}, {values, values + ptr.size()}};
  }
  Grouping grouping{Buffer<std::int64_t>(ptr.size()), {}};
  ptr.visit([&](const auto* values) { std::copy_n(values, ptr.size(), grouping.offsets.data()); });
  return grouping;
}

void expand_offsets(std::span<const std::int64_t> offsets, std::int64_t begin, std::int64_t end,
                    std::int64_t* groups) {
  if (begin == end) return;
  std::int64_t group =
      std::upper_bound(offsets.begin(), offsets.end(), begin) - offsets.begin() - 1;
  // Marking the starts and carrying them forward avoids a mispredicted loop for each group.
  std::fill_n(groups, end - begin, group);
  for (++group; offsets[group] < end; ++group) groups[offsets[group] - begin] = group;
  std::int64_t current = 0;
  for (std::int64_t i = 0; i < end - begin; ++i) groups[i] = current = std::max(current, groups[i]);
}

}  // namespace edgewise
