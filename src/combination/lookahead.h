// A product leaves memory idle, and gathering rows leaves the multipliers idle. So the products of
// one block fetch the rows of the next.
#pragma once

#include <algorithm>

#include "combination/blocks.h"

namespace edgewise::combination {

/// One thread's.
class Lookahead {
 public:
  explicit Lookahead(bool is_used)
      : capacity_(is_used ? kMostLines : 0), lines_(capacity_ + kMostAtOnce) {}

  /// Whether a matrix is too large for its rows to be near the core already.
  static bool serves(const Input& x) {
    return x.rows * x.row_bytes() > last_level_cache_bytes() / 8;
  }

  bool is_used() const { return capacity_ > 0; }
  void clear() { count_ = 0; }

  /// Lists the `count` rows that row_at(i) gives, while there is room.
  template <typename RowAt>
  void add(const Input& x, std::int64_t count, const RowAt& row_at) {
    if (!serves(x)) return;
    const std::int64_t bytes = x.row_bytes();
    const auto starts = (reinterpret_cast<std::uintptr_t>(x.data) | bytes | kCacheLine);
    const auto furthest_start = kCacheLine - static_cast<std::int64_t>(starts & -starts);
    const std::int64_t lines = ceil_div(furthest_start + bytes, kCacheLine);
    count = std::min(count, (capacity_ - count_) / lines);
    const char** to = lines_.data() + count_;
    for (std::int64_t i = 0; i < count; ++i, to += lines) {
      const char* const row = reinterpret_cast<const char*>(row_at(i));
      for (std::int64_t line = 0; line < lines - 1; ++line) to[line] = row + line * kCacheLine;
      to[lines - 1] = row + bytes - 1;
    }
    count_ += count * lines;
  }

  /// Spreads the list over as many chances as the last block had.
  void start() {
    std::fill_n(lines_.data() + count_, kMostAtOnce, nullptr);
    const std::int64_t at_once = ceil_div(count_, std::max(1, upcoming_.chances));
    upcoming_ = {lines_.data(), lines_.data() + count_,
                 static_cast<int>(std::min(at_once, kMostAtOnce))};
  }

  cpu::Upcoming* upcoming() { return &upcoming_; }

 private:
  static constexpr std::int64_t kMostAtOnce = 12;
  static constexpr std::int64_t kMostLines = 16384;

  std::int64_t capacity_;
  std::int64_t count_ = 0;
  Buffer<const char*> lines_;
  cpu::Upcoming upcoming_;
};

}  // namespace edgewise::combination
