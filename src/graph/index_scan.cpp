#include "graph/index_scan.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

/// Whether `flag(values, i)` has its sign bit set for any i in [first, size).
template <typename Flag>
bool any_flagged(Indices index, std::int64_t first, Executor& executor, const Flag& flag) {
  constexpr std::int64_t kBetweenExits = 1024;
  std::atomic<bool> found{false};
  index.visit([&](const auto* values) {
    parallel_for(executor, index.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
      for (begin = std::max(begin, first); begin < end && !found; begin += kBetweenExits) {
        const std::int64_t stop = std::min(end, begin + kBetweenExits);
        std::uint64_t flags = 0;
        for (std::int64_t i = begin; i < stop; ++i) flags |= flag(values, i);
        if (has_sign_bit(flags)) found = true;
      }
    });
  });
  return found;
}

}  // namespace

IndexRange find_range(Indices index, Executor& executor) {
  if (index.size() == 0) return {};
  IndexRange range{index[0], index[0]};
  std::mutex mutex;
  index.visit([&](const auto* values) {
    parallel_for(executor, index.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
      auto low = values[begin];
      auto high = low;
      for (std::int64_t i = begin; i < end; ++i) {
        low = std::min(low, values[i]);
        high = std::max(high, values[i]);
      }
      const std::scoped_lock lock(mutex);
      range = {std::min<std::int64_t>(range.min, low), std::max<std::int64_t>(range.max, high)};
    });
  });
  return range;
}

bool is_ascending(Indices index, Executor& executor) {
  // A few samples settle most unsorted input before any thread is woken.
  const std::int64_t step = index.size() / 16 + 1;
  std::int64_t previous = 0;
  for (std::int64_t i = 0; i < index.size(); i += step) {
    if (index[i] < previous) return false;
    previous = index[i];
  }
  return !any_flagged(index, 1, executor, [](const auto* values, std::int64_t i) {
    const auto value = static_cast<std::uint64_t>(std::int64_t{values[i]});
    return value | (value - static_cast<std::uint64_t>(std::int64_t{values[i - 1]}));
  });
}

void check_bounds(std::string_view op, std::string_view name, Indices index, std::int64_t bound,
                  Executor& executor) {
  const auto outside = [bound](const auto* values, std::int64_t i) {
    return outside_bit(values[i], bound);
  };
  if (!any_flagged(index, 0, executor, outside)) return;
  for (std::int64_t i = 0; i < index.size(); ++i) {
    require<std::out_of_range>(index[i] >= 0 && index[i] < bound, op, ": ", name, "[", i, "] is ",
                               index[i], ", but it must lie in [0, ", bound, ")");
  }
}

void check_ptr(std::string_view op, Indices ptr, std::int64_t rows, Executor& executor) {
  require(ptr.size() > 0, op, ": ptr is empty, but it needs at least one entry");
  if (!is_ascending(ptr, executor)) {
    require(ptr[0] >= 0, op, ": ptr[0] is ", ptr[0], ", but it must not be negative");
    for (std::int64_t i = 1; i < ptr.size(); ++i) {
      require(ptr[i] >= ptr[i - 1], op, ": ptr must not decrease, but ptr[", i, "] is ", ptr[i],
              " after ", ptr[i - 1]);
    }
  }
  const std::int64_t last = ptr[ptr.size() - 1];
  require(last <= rows, op, ": ptr ends at ", last, ", but there are only ", rows, " rows");
}

}  // namespace edgewise
