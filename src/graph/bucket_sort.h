// A plain counting sort writes to as many places at once as there are keys, and so misses the cache
// on every item. Large inputs are therefore split by the keys' high bits first, into few enough
// buckets for the writes to stream; each bucket is then sorted within the cache.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/index_scan.h"
#include "runtime/batched_loop.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace buckets {

/// The least that is worth a thread.
constexpr std::int64_t kBlockItems = 1 << 14;

struct Ignore {
  void operator()(std::int64_t) const {}
};

/// Calls put(cursors[key]++, item) for each item, in three batched steps: see `read_then_write`.
/// `expect` hears of each place some time before `put`.
template <typename KeyAt, typename ItemAt, typename Cursor, typename Put, typename Expect = Ignore>
void place_items(std::int64_t begin, std::int64_t end, KeyAt key_at, ItemAt item_at,
                 Cursor* cursors, Put put, Expect expect = {}) {
  constexpr std::int64_t kRun = 256;
  std::array<std::int64_t, kRun> places;
  for (; begin < end; begin += kRun) {
    const std::int64_t count = std::min(kRun, end - begin);
    std::int64_t* next = places.data();
    read_then_write(begin, begin + count, key_at,
                    [&](std::int64_t key) { expect(*next++ = cursors[key]++); });
    read_then_write<4>(
        0, count, [&](std::int64_t i) { return std::pair(places[i], item_at(begin + i)); },
        [&](const auto& placed) { put(placed.first, placed.second); });
  }
}

/// Puts `count` items at the places from `first` on, and writes where each of `num_keys` groups
/// ends.
template <typename KeyAt, typename ItemAt, typename Put>
void counting_sort(std::int64_t count, KeyAt key_at, ItemAt item_at, std::int64_t first,
                   std::int64_t num_keys, std::int64_t* ends, Put put) {
  std::fill_n(ends, num_keys, 0);
  read_then_write(0, count, key_at, [=](std::int64_t key) { ++ends[key]; });
  for (std::int64_t key = 0; key < num_keys; ++key) {
    const std::int64_t size = ends[key];
    ends[key] = first;
    first += size;
  }
  place_items(0, count, key_at, item_at, ends, put);
}

/// Returns false, having written nothing, if a key is out of range.
template <typename Key, typename ItemAt, typename Put>
bool bucketed_sort(const Key* keys, ItemAt item_at, std::int64_t count, std::int64_t num_keys,
                   std::int64_t* ends, Put put, Executor& executor) {
  const auto width_of = [](std::int64_t value) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)));
  };
  const std::int64_t blocks =
      std::min<std::int64_t>(count / kBlockItems, std::int64_t{4} * executor.concurrency());
  // A bucket is sorted within the second level, and the first holds the line that each is filling.
  const std::int64_t wanted = std::max(blocks, count / (second_level_cache_bytes() / 32));
  const int bucket_bits =
      std::min(width_of(wanted), width_of(first_level_cache_bytes() / kCacheLine) - 1);
  const int shift = std::clamp(width_of(num_keys - 1) - bucket_bits, 0, 32);
  const std::int64_t buckets = ((num_keys - 1) >> shift) + 1;

  // cursors[block][bucket]; the spare column counts bad keys, and the rest keeps blocks apart.
  const std::int64_t stride = buckets + 1 + kCacheLine / 8;
  std::vector<std::int64_t> cursors(blocks * stride);
  parallel_each(executor, blocks, [=, all = cursors.data()](std::int64_t block) {
    const auto bucket_at = [=](std::int64_t i) {
      const std::int64_t key = keys[i];
      return has_sign_bit(outside_bit(key, num_keys)) ? buckets : key >> shift;
    };
    const auto [begin, end] = nth_share(block, blocks, count);
    read_then_write(begin, end, bucket_at,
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
    decltype(item_at(0)) item;
  };
  const Buffer<Entry> buffer(count + kCacheLine);
  const std::int64_t low_mask = (std::int64_t{1} << shift) - 1;
  parallel_each(executor, blocks, [=, all = cursors.data(), entries = buffer.data()](auto block) {
    const auto [begin, end] = nth_share(block, blocks, count);
    place_items(
        begin, end, [=](std::int64_t i) { return std::int64_t{keys[i]} >> shift; },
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
        std::min(low_mask + 1, num_keys - first_key), ends + first_key, put);
  });
  return true;
}

}  // namespace buckets

/// Calls put(place, item_at(i)) with each item's place in a stable order by key.
template <typename Key, typename ItemAt, typename Put>
void bucket_sort(std::string_view op, const Key* keys, ItemAt item_at, std::int64_t count,
                 std::int64_t num_keys, std::int64_t* offsets, Put put, Executor& executor) {
  using namespace buckets;
  offsets[0] = 0;
  if (count >= 4 * kBlockItems && num_keys > 0 &&
      bucketed_sort(keys, item_at, count, num_keys, offsets + 1, put, executor)) {
    return;
  }
  check_bounds(op, "index", {keys, count}, num_keys, executor);
  counting_sort(
      count, [=](std::int64_t i) { return keys[i]; }, item_at, 0, num_keys, offsets + 1, put);
}

}  // namespace edgewise
