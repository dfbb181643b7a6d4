// Confirming a kept copy. It goes by bytes and not values, for NaN equals nothing and -0 equals 0.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "runtime/parallel.h"

namespace edgewise {

/// The bytes of a copy or a comparison that repay another thread.
constexpr std::int64_t kStreamedBytesInGrain = 8 * kGrain;

inline bool are_same_bytes(const void* left, const void* right, std::int64_t bytes,
                           Executor& executor) {
  std::atomic<bool> same{true};
  parallel_for(executor, bytes, kStreamedBytesInGrain, [&](std::int64_t begin, std::int64_t end) {
    const auto start = [=](const void* data) { return static_cast<const char*>(data) + begin; };
    if (same && std::memcmp(start(left), start(right), end - begin) != 0) same = false;
  });
  return same;
}

}  // namespace edgewise
