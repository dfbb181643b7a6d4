// A product leaves memory idle, and gathering rows leaves the multipliers idle. So the products of
// one block fetch the rows of the next.
#pragma once

#include <vector>

#include "combination/blocks.h"

namespace edgewise::combination {

/// One thread's.
class Lookahead {
 public:
  void clear() { lists_.clear(); }

  /// The rows of `x` that `sources` name.
  void add_rows(const Input& x, std::span<const std::int32_t> sources) {
    if (is_far(x) && !sources.empty()) add(x.data, x.row_bytes(), sources);
  }

  void add_run(const Input& x, Range rows) {
    static constexpr std::int32_t kFirst[] = {0};
    if (is_far(x) && rows.size() > 0) add(x.at(rows.begin), rows.size() * x.row_bytes(), kFirst);
  }

  void start() { upcoming_ = {lists_.data(), lists_.data() + lists_.size()}; }

  cpu::Upcoming* upcoming() { return &upcoming_; }

 private:
  static bool is_far(const Input& x) {
    return x.rows * x.row_bytes() > last_level_cache_bytes() / 8;
  }

  void add(const void* data, std::int64_t bytes, std::span<const std::int32_t> sources) {
    // Evenly spaced addresses, which miss no line wherever a row starts.
    const bool are_aligned = (reinterpret_cast<std::uintptr_t>(data) | bytes) % kCacheLine == 0;
    const std::int64_t reach = bytes - (are_aligned ? kCacheLine : 4);
    const std::int64_t fetches = ceil_div(ceil_div(reach, kCacheLine) + 1, cpu::kLinesInFetch);
    const std::int64_t spacing = ceil_div(reach, fetches * cpu::kLinesInFetch - 1);
    lists_.push_back({sources.data(), sources.data() + sources.size(), data, bytes, spacing,
                      fetches * cpu::kLinesInFetch * spacing});
  }

  std::vector<cpu::RowsToFetch> lists_;
  cpu::Upcoming upcoming_;
};

}  // namespace edgewise::combination
