// What the instructions of a pass share, and those that only move whole rows.
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/pass_kernels.h"

namespace edgewise::cpu::EDGEWISE_BUILD::pass {

template <typename T>
using Lanes = Vector<T, kLanes<T>>;

template <typename T>
EDGEWISE_INLINE Lanes<T> all(T value) {
  return splat<kLanes<T>>(value);
}

template <typename T>
EDGEWISE_INLINE Lanes<T> at(const T* address) {
  return load_raw<Lanes<T>>(address);
}

template <typename T>
EDGEWISE_INLINE std::int64_t vectors_in(std::int64_t width) {
  return (width + kLanes<T> - 1) / kLanes<T>;
}

/// The first `count` lanes, and zeros.
template <typename T>
EDGEWISE_INLINE Lanes<T> leading(Lanes<T> value, std::int64_t count) {
  return lane_numbers<T, kLanes<T>>() < static_cast<T>(count) ? value : Lanes<T>{};
}

/// Copies fewer than 2 * Part elements, in moves of fixed sizes.
template <typename T, int Part = kLanes<T> / 2>
EDGEWISE_INLINE void copy_few(const T* from, std::int64_t count, T* to) {
  if (count & Part) std::memcpy(to, from, Part * sizeof(T));
  if constexpr (Part > 1) copy_few<T, Part / 2>(from + (count & Part), count, to + (count & Part));
}

/// These two touch no more than the `room` elements that are left of a row.
template <typename T>
EDGEWISE_INLINE Lanes<T> load_within(const T* from, std::int64_t room) {
  if (room >= kLanes<T>) [[likely]] {
    return at(from);
  }
  T few[kLanes<T>] = {};
  copy_few(from, room, few);
  return at(few);
}

template <typename T>
EDGEWISE_INLINE void store_within(T* to, std::int64_t room, Lanes<T> value) {
  if (room >= kLanes<T>) [[likely]] {
    return store_raw(to, value);
  }
  T few[kLanes<T>];
  store_raw(few, value);
  copy_few(few, room, to);
}

/// Spreads fetches over the turns of a loop, since a processor drops those it has no room for.
class Fetcher {
 public:
  EDGEWISE_INLINE Fetcher(Ahead ahead, std::int64_t turns)
      : next_(ahead.pieces), batches_(ahead.batches), turns_(turns), credit_(turns - 1) {}

  /// It must be called no more than `turns` times.
  EDGEWISE_INLINE void step() {
    for (credit_ += batches_; credit_ >= turns_; credit_ -= turns_) {
      EDGEWISE_UNROLL
      for (int i = 0; i < kPiecesInBatch; ++i) {
        for (int byte = 0; byte < kFetchedBytes; byte += kLineBytes) prefetch(next_[i], byte);
      }
      next_ += kPiecesInBatch;
    }
  }

 private:
  const char* const* next_;
  std::int64_t batches_;
  std::int64_t turns_;
  std::int64_t credit_;
};

template <typename T>
EDGEWISE_INLINE void copy_row(const T* from, std::int64_t width, T* to) {
  if (width < kLanes<T>) return copy_few(from, width, to);
  for_each_vector<kLanes<T>>(width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
    store_raw(to + column, at(from + column));
  });
}

template <typename T>
EDGEWISE_INLINE void add_row(const T* from, T factor, std::int64_t width, T* to) {
  std::int64_t column = 0;
  _Pragma("GCC unroll 2") for (; column + kLanes<T> <= width; column += kLanes<T>) {
    store_raw(to + column, at(to + column) + at(from + column) * factor);
  }
  for (; column < width; ++column) to[column] += from[column] * factor;
}

template <typename T>
void copy(int rows, std::int64_t width, RowsIn<T> from, RowsOut<T> to) {
  for (int row = 0; row < rows; ++row) copy_row(from[row], width, to[row]);
}

template <typename T>
void add(int rows, std::int64_t width, RowsIn<T> from, RowsOut<T> to) {
  constexpr std::int64_t kMostFetched = 1024;
  const std::int64_t bytes = width * std::int64_t{sizeof(T)};
  const std::int64_t fetched = bytes < kMostFetched ? bytes : kMostFetched;
  for (int row = 0; row < rows; ++row) {
    const T* const later = to[row + kRowsAddedAhead];
    for (std::int64_t byte = 0; byte < fetched; byte += kLineBytes) prefetch(later, byte);
    prefetch(later, fetched - 1);
    add_row(from[row], T{1}, width, to[row]);
  }
}

template <typename T>
bool are_finite(std::int64_t rows, std::int64_t width, RowsIn<T> in) {
  Vector<LaneInt<T>, kLanes<T>> flaws = {};
  bool found = false;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t column = 0;
    for (; column + kLanes<T> <= width; column += kLanes<T>) flaws |= at(in[row] + column) * 0 != 0;
    for (; column < width; ++column) found |= in[row][column] * 0 != 0;
  }
  for (int lane = 0; lane < kLanes<T>; ++lane) found |= flaws[lane] != 0;
  return !found;
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD::pass
