// Loops over an Executor. Each thread starts on a share of its own, then helps with the others.
#pragma once

#include <algorithm>
#include <cstdint>

#include "edgewise/executor.h"

namespace edgewise {

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

/// The number of simple loop steps that repays handing them to another thread.
constexpr std::int64_t kGrain = 1 << 15;

/// How many items of `cost` steps each make one grain.
constexpr std::int64_t grain_for(std::int64_t cost) {
  return std::max<std::int64_t>(1, kGrain / std::max<std::int64_t>(1, cost));
}

/// The same for `rows` rows that share `edges` edges, at `cost` steps for each row and edge.
constexpr std::int64_t grain_for_rows(std::int64_t rows, std::int64_t edges, std::int64_t cost) {
  return grain_for(cost * (1 + edges / (rows + 1)));
}

struct Range {
  std::int64_t begin;
  std::int64_t end;

  constexpr std::int64_t size() const { return end - begin; }
};

/// One of `shares` nearly equal parts of [0, size).
constexpr Range nth_share(std::int64_t share, std::int64_t shares, std::int64_t size) {
  return {size * share / shares, size * (share + 1) / shares};
}

/// One of the ceil_div(size, length) parts of [0, size) that, but for the last, have that length.
constexpr Range nth_piece(std::int64_t piece, std::int64_t length, std::int64_t size) {
  return {piece * length, std::min(size, (piece + 1) * length)};
}

/// True in the child of a fork, where the parent's threads no longer exist.
bool in_forked_child();

using RangeFunction = void (*)(const void* body, std::int64_t begin, std::int64_t end);
void run_ranges(Executor& executor, std::int64_t count, std::int64_t grain, RangeFunction function,
                const void* body);

/// Calls body(begin, end) on ranges that cover [0, count), and rethrows the first exception.
/// Where the ranges are cut depends on the thread count, so results must not depend on it.
template <typename Body>
void parallel_for(Executor& executor, std::int64_t count, std::int64_t grain, const Body& body) {
  run_ranges(
      executor, count, grain,
      [](const void* erased, std::int64_t begin, std::int64_t end) {
        (*static_cast<const Body*>(erased))(begin, end);
      },
      &body);
}

/// Calls body(i) for each i in [0, count).
template <typename Body>
void parallel_each(Executor& executor, std::int64_t count, std::int64_t grain, const Body& body) {
  parallel_for(executor, count, grain, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) body(i);
  });
}

/// The same, where each call is worth a thread.
template <typename Body>
void parallel_each(Executor& executor, std::int64_t count, const Body& body) {
  parallel_each(executor, count, 1, body);
}

}  // namespace edgewise
