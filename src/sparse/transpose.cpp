// A transposition is one counting sort that carries each entry's row and payload along, so nothing
// is gathered at random afterwards. Sorting by row and column is two of them.
#include "graph/bucket_sort.h"
#include "graph/grouping.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

template <typename Index>
struct Moved {
  std::int64_t* offsets;
  Index* others;
  Index* payloads;
};

template <typename Index>
struct Item {
  Index other;
  Index payload;
};

/// A plain counting sort, with counters for each thread's block, for when all fits in the cache.
template <typename Key, typename Index, typename PayloadAt>
void regroup_directly(const Key* keys, std::int64_t count, std::int64_t num_keys,
                      const Index* others, PayloadAt payload_at, Moved<Index> out,
                      Executor& executor) {
  const std::int64_t blocks =
      std::clamp<std::int64_t>(count / std::max(kGrain, 2 * num_keys), 1, executor.concurrency());
  const Buffer<std::uint32_t> all_cursors(blocks * num_keys);
  const auto key_at = [=](std::int64_t i) { return keys[i]; };
  parallel_each(executor, blocks, [&](std::int64_t block) {
    std::uint32_t* sizes = all_cursors.data() + block * num_keys;
    std::fill_n(sizes, num_keys, 0);
    const auto [begin, end] = nth_share(block, blocks, count);
    read_then_write(begin, end, key_at, [=](Key key) { ++sizes[key]; });
  });
  std::uint32_t total = 0;
  for (std::int64_t key = 0; key < num_keys; ++key) {
    out.offsets[key] = total;
    for (std::int64_t i = key; i < blocks * num_keys; i += num_keys) {
      total += std::exchange(all_cursors[i], total);
    }
  }
  out.offsets[num_keys] = total;
  // Side by side, an entry's two halves cost one random cache line and not two.
  const Buffer<Item<Index>> buffer(count);
  Item<Index>* items = buffer.data();
  parallel_each(executor, blocks, [&](std::int64_t block) {
    const auto [begin, end] = nth_share(block, blocks, count);
    buckets::place_items(
        begin, end, key_at, [=](std::int64_t i) { return Item<Index>{others[i], payload_at(i)}; },
        all_cursors.data() + block * num_keys,
        [=](std::int64_t place, Item<Index> item) { items[place] = item; },
        [=](std::int64_t place) { __builtin_prefetch(items + place, 1); });
  });
  parallel_for(executor, count, kGrain, [=](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      out.others[i] = items[i].other;
      out.payloads[i] = items[i].payload;
    }
  });
}

/// Groups the entries by `keys`. Without a payload they carry their positions.
template <typename Index>
void regroup(std::string_view op, Indices keys, std::int64_t num_keys, const Index* others,
             const Index* payloads, const Moved<Index>& out, Executor& executor) {
  const auto payload_at = [=](std::int64_t i) {
    return payloads != nullptr ? payloads[i] : static_cast<Index>(i);
  };
  if (num_keys <= second_level_cache_bytes() / 4 && keys.size() <= last_level_cache_bytes() / 16) {
    check_bounds(op, "index", keys, num_keys, executor);
    return keys.visit([&](const auto* key) {
      regroup_directly(key, keys.size(), num_keys, others, payload_at, out, executor);
    });
  }
  const auto item_at = [=](std::int64_t i) { return Item<Index>{others[i], payload_at(i)}; };
  const auto put = [out](std::int64_t place, Item<Index> item) {
    out.others[place] = item.other;
    out.payloads[place] = item.payload;
  };
  keys.visit([&](const auto* key) {
    bucket_sort(op, key, item_at, keys.size(), num_keys, out.offsets, put, executor);
  });
}

template <typename Index>
void copy_indices(Indices list, Index* out, Executor& executor) {
  parallel_for(executor, list.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    list.visit([&](const auto* from) {
      for (std::int64_t i = begin; i < end; ++i) out[i] = static_cast<Index>(from[i]);
    });
  });
}

/// A list at another width. It is copied only if it has to be.
template <typename Index>
class Converted {
 public:
  Converted(std::optional<Indices> list, Executor& executor) {
    if (!list) return;
    data_ = static_cast<const Index*>(list->data());
    if (list->is_wide() == (sizeof(Index) == 8)) return;
    copy_ = Buffer<Index>(list->size());
    copy_indices(*list, copy_.data(), executor);
    data_ = copy_.data();
  }

  const Index* data() const { return data_; }

 private:
  Buffer<Index> copy_;
  const Index* data_ = nullptr;
};

template <typename Index>
void transpose_into(std::string_view op, const Pattern& pattern, const Index* payloads,
                    const Moved<Index>& out, Executor& executor) {
  const Buffer<Index> rows(pattern.size());
  parallel_for(executor, pattern.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    expand_offsets(pattern.offsets, begin, end, rows.data() + begin);
  });
  regroup(op, pattern.columns, pattern.num_columns, rows.data(), payloads, out, executor);
}

/// Returns false, with the output undefined, unless the entries are sorted already.
template <typename Index>
bool copy_if_sorted(const Entries& entries, std::optional<Indices> payload, const Moved<Index>& out,
                    Executor& executor) {
  if (!is_ascending(entries.rows, executor)) return false;
  const Grouping rows = group_by_key("sparse", entries.rows, entries.num_rows, {}, executor);
  if (!check_pattern({rows.offset_span(), entries.columns, entries.num_columns}, false, executor)) {
    return false;
  }
  std::ranges::copy(rows.offset_span(), out.offsets);
  copy_indices(entries.columns, out.others, executor);
  if (payload) {
    copy_indices(*payload, out.payloads, executor);
  } else {
    std::iota(out.payloads, out.payloads + entries.rows.size(), 0);
  }
  return true;
}

template <typename Index>
void sort_into(const Entries& entries, std::optional<Indices> payload, const Moved<Index>& out,
               Executor& executor) {
  if (copy_if_sorted(entries, payload, out, executor)) return;
  const std::int64_t count = entries.rows.size();
  const Buffer<std::int64_t> offsets(entries.num_columns + 1);
  const Buffer<Index> rows(count);
  const Buffer<Index> payloads(count);
  regroup("sparse", entries.columns, entries.num_columns,
          Converted<Index>(entries.rows, executor).data(),
          Converted<Index>(payload, executor).data(),
          {offsets.data(), rows.data(), payloads.data()}, executor);
  const Pattern by_column = {
      {offsets.data(), offsets.data() + offsets.size()}, {rows.data(), count}, entries.num_rows};
  transpose_into("sparse", by_column, payloads.data(), out, executor);
}

/// Marks each row's first entry by complementing its column, so that one flat pass finds the runs.
template <typename Index>
void merge_runs(std::span<std::int64_t> offsets, Index* columns, const Result& merged,
                const Result& runs, Executor& executor) {
  const std::int64_t count = offsets.back();
  const std::int64_t rows = std::ssize(offsets) - 1;
  parallel_for(executor, rows, grain_for(4), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      if (offsets[row] < offsets[row + 1]) columns[offsets[row]] = ~columns[offsets[row]];
    }
  });
  const auto unmarked = [=](std::int64_t i) {
    return columns[i] ^ columns[i] >> (8 * sizeof(Index) - 1);
  };
  const auto begins_run = [=](std::int64_t i) { return i == 0 || columns[i] != unmarked(i - 1); };
  const std::int64_t blocks = ceil_div(count, kGrain);
  std::vector<std::int64_t> before(blocks + 1);
  parallel_each(executor, blocks, [&](std::int64_t block) {
    const auto [begin, end] = nth_piece(block, kGrain, count);
    std::int32_t found = block == 0 ? 1 : 0;
    for (std::int64_t i = begin + found; i < end; ++i)
      found += columns[i] != unmarked(i - 1) ? 1 : 0;
    before[block + 1] = found;
  });
  std::partial_sum(before.begin(), before.end(), before.begin());
  const std::int64_t kept = before.back();
  Index* out = merged.allocate<Index>(kept);
  std::int64_t* starts = runs.allocate(kept < count ? kept + 1 : 0);
  if (kept == count) {
    return parallel_for(executor, count, kGrain, [=](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) out[i] = unmarked(i);
    });
  }
  parallel_each(executor, blocks, [&](std::int64_t block) {
    const std::int64_t last = before[block + 1];
    for (std::int64_t i = block * kGrain, place = before[block]; place < last; ++i) {
      if (!begins_run(i)) continue;
      starts[place] = i;
      out[place++] = unmarked(i);
    }
  });
  starts[kept] = count;
  parallel_for(executor, rows + 1, grain_for(8), [&](std::int64_t begin, std::int64_t end) {
    // Few entries are merged as a rule, so the last shift is likely to find a row's first run.
    std::int64_t place = 0;
    std::int64_t shift = 0;
    for (std::int64_t& offset : offsets.subspan(begin, end - begin)) {
      const std::int64_t guess = std::min(offset - shift, kept);
      place = starts[guess] == offset
                  ? guess
                  : std::lower_bound(starts + place, starts + guess, offset) - starts;
      shift = offset - place;
      offset = place;
    }
  });
}

}  // namespace

void transpose(const Pattern& pattern, std::optional<Indices> payload, const NewPattern& out,
               const Result& moved, Executor& executor) {
  check_offsets("transpose", pattern, executor);
  check_payload("transpose", payload, pattern.size());
  require_memory("transpose", 8 * static_cast<double>(pattern.num_columns));
  const bool is_wide =
      pattern.columns.is_wide() || needs_wide_index(std::max(pattern.num_rows(), pattern.size()));
  with_index_type(is_wide, [&]<typename Index>() {
    transpose_into<Index>(
        "transpose", pattern, Converted<Index>(payload, executor).data(),
        {out.offsets.allocate(pattern.num_columns + 1), out.columns.allocate<Index>(pattern.size()),
         moved.allocate<Index>(pattern.size())},
        executor);
  });
}

void sort_entries(const Entries& entries, std::optional<Indices> payload, IndexWidth width,
                  const NewPattern& out, const Result& moved, const Result* runs,
                  Executor& executor) {
  const std::int64_t count = entries.rows.size();
  require(entries.columns.size() == count, "sparse: there are ", count, " rows, but ",
          entries.columns.size(), " columns");
  require(entries.num_rows >= 0 && entries.num_columns >= 0, "sparse: a size is negative");
  check_payload("sparse", payload, count, width);
  const std::int64_t longest = std::max(entries.num_rows, entries.num_columns);
  require_memory("sparse", 16 * static_cast<double>(longest));
  check_bounds("sparse", "the row index", entries.rows, entries.num_rows, executor);
  with_index_type(width == IndexWidth::wide || needs_wide_index(std::max(longest, count)),
                  [&]<typename Index>() {
                    const Buffer<Index> unmerged(runs != nullptr ? count : 0);
                    const Moved<Index> sorted = {
                        out.offsets.allocate(entries.num_rows + 1),
                        runs != nullptr ? unmerged.data() : out.columns.allocate<Index>(count),
                        moved.allocate<Index>(count)};
                    sort_into(entries, payload, sorted, executor);
                    if (runs == nullptr) return;
                    merge_runs({sorted.offsets, sorted.offsets + entries.num_rows + 1},
                               sorted.others, out.columns, *runs, executor);
                  });
}

}  // namespace edgewise
