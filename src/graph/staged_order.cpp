#include "graph/staged_order.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "runtime/batched_loop.h"
#include "runtime/parallel.h"

namespace edgewise {

StagedOrder stage_order(Indices ids, Executor& executor) {
  const std::int64_t count = ids.size();
  // A chunk of floats, the next one and what is written all fit the second level.
  const auto chunk = static_cast<std::int64_t>(
      std::bit_floor(std::min<std::uint64_t>(second_level_cache_bytes() / 16, 1 << 16)));
  const int shift = std::countr_zero(static_cast<std::uint64_t>(chunk));
  const std::int64_t chunks = ceil_div(count, chunk);
  StagedOrder order{chunk, Buffer<std::uint16_t>(count), IndexArray(count, false)};
  const auto* id = static_cast<const std::int32_t*>(ids.data());
  const auto id_at = [id](std::int64_t i) { return id[i]; };

  // cursors[share][chunk]. Every chunk is full, so the last share needs no counting.
  const std::int64_t shares = std::clamp<std::int64_t>(chunks, 1, executor.concurrency());
  const std::int64_t stride = chunks + kCacheLine;
  std::vector<std::int32_t> cursors(shares * stride);
  parallel_each(executor, shares - 1, [&](std::int64_t share) {
    const auto [begin, end] = nth_share(share, shares, count);
    read_then_write(begin, end, id_at, [sizes = &cursors[share * stride], shift](std::int32_t of) {
      ++sizes[of >> shift];
    });
  });
  for (std::int64_t i = 0; i < chunks; ++i) {
    auto place = static_cast<std::int32_t>(i * chunk);
    for (std::int64_t share = 0; share < shares; ++share) {
      place += std::exchange(cursors[share * stride + i], place);
    }
  }
  order.places.visit([&](auto* places) {
    parallel_each(executor, shares, [&, shift, chunk](std::int64_t share) {
      const auto [begin, end] = nth_share(share, shares, count);
      std::int32_t* next = &cursors[share * stride];
      std::uint16_t* picks = order.picks.data();
      auto* place = places + begin;
      read_then_write(begin, end, id_at, [&](std::int32_t of) {
        const std::int32_t at = next[of >> shift]++;
        *place++ = at;
        picks[at] = static_cast<std::uint16_t>(of & (chunk - 1));
      });
    });
  });
  return order;
}

}  // namespace edgewise
