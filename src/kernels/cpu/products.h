// Products with a packed right side. Both kinds add the same terms in the same order, and a term
// that is zero changes nothing, so the choice between them never shows in a result.
#pragma once

#include "kernels/cpu/combination_kernels.h"
#include "kernels/cpu/lane_bits.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

// The totals fill the registers that one row of the right side leaves.
#if EDGEWISE_VECTOR_BYTES == 64 || defined(__aarch64__)
constexpr int kProductRows = 8;
#else
constexpr int kProductRows = 4;
#endif
template <typename T>
constexpr int kProductVectors = sizeof(T) == 4 ? 3 : 2;
template <typename T>
constexpr int kMarkedVectors = sizeof(T) == 4 ? 8 : 2;

template <typename T>
constexpr std::int64_t kTileElements = kTileStride * kLanes<T>;

/// Calls body.operator()<Count>(), with a count from 1 to `Most`.
template <int Most, typename Body>
EDGEWISE_INLINE void with_count(std::int64_t count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, body);
  }
  body.template operator()<Most>();
}

/// Calls body.operator()<Count>(first) for the fewest groups, as even as can be, of `vectors`.
template <int Most, typename Body>
EDGEWISE_INLINE void for_each_group(std::int64_t vectors, int at_once, const Body& body) {
  const int most = at_once < Most ? at_once : Most;
  for (std::int64_t first = 0, groups = (vectors + most - 1) / most; groups > 0; --groups) {
    const std::int64_t count = (vectors - first + groups - 1) / groups;
    with_count<Most>(count, [&]<int Count>() { body.template operator()<Count>(first); });
    first += count;
  }
}

/// A processor drops what it has no room for, and each batch waits once for its pages' addresses.
constexpr int kFetchesInFlight = 5;

EDGEWISE_INLINE void fetch_some(Upcoming& upcoming, int count) {
  if (upcoming.next == upcoming.end) return;
  RowsToFetch rows = *upcoming.next;
  for (int fetch = 0; fetch < count; ++fetch) {
    const std::int64_t first = *rows.next * rows.stride + rows.done;
    EDGEWISE_UNROLL
    for (int i = 0; i < kLinesInFetch; ++i) prefetch(rows.x, first + i * rows.spacing);
    rows.done += kLinesInFetch * rows.spacing;
    if (rows.done < rows.limit) continue;
    rows.done = 0;
    if (++rows.next == rows.end) {
      ++upcoming.next;
      return;
    }
  }
  upcoming.next->next = rows.next;
  upcoming.next->done = rows.done;
}

template <typename T, int Count>
EDGEWISE_INLINE void add_totals(const Vector<T, kLanes<T>>* totals, T* sums) {
  constexpr int kN = kLanes<T>;
  EDGEWISE_UNROLL
  for (int i = 0; i < Count; ++i) store<kN>(sums + i * kN, load<kN>(sums + i * kN) + totals[i]);
}

template <typename T, int Count, bool IsTransposed>
[[gnu::noinline]] void multiply_group(const ProductArgs<T>& args, std::int64_t first_vector) {
  constexpr int kN = kLanes<T>;
  constexpr int kStep = IsTransposed ? kN : 1;

  using V = Vector<T, kN>;
  const T* const right = args.right + first_vector * kTileElements<T>;
  const std::int64_t depth = args.depth;
  for (std::int64_t row = 0; row < args.rows; row += kProductRows) {
    const T* left[kProductRows];
    V totals[kProductRows][Count];
    EDGEWISE_UNROLL
    for (int r = 0; r < kProductRows; ++r) {
      left[r] = args.left[row + r < args.rows ? row + r : row] + args.first;
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) totals[r][i] = V{};
    }
    const auto add_step = [&](std::int64_t k) EDGEWISE_INLINE_LAMBDA {
      V values[Count];
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) values[i] = load<kN>(right + i * kTileElements<T> + k * kN);
      EDGEWISE_UNROLL
      for (int r = 0; r < kProductRows; ++r) {
        const V factor = splat<kN>(left[r][k * kStep]);
        EDGEWISE_UNROLL
        for (int i = 0; i < Count; ++i) totals[r][i] += factor * values[i];
      }
    };
    fetch_some(*args.upcoming, kFetchesInFlight - 3 + Count);

    // The next group's tiles, a share for each few rows.
    constexpr int kShare = kProductVectors<T> * kVectorBytes * kProductRows;
    EDGEWISE_UNROLL
    for (int i = 0; i < kShare; i += kLineBytes)
      prefetch(right + Count * kTileElements<T>, row % kBlockRows / kProductRows * kShare + i);
    _Pragma("GCC unroll 4") for (std::int64_t k = 0; k < depth; ++k) add_step(k);
    EDGEWISE_UNROLL
    for (int r = 0; r < kProductRows; ++r) {
      if (row + r >= args.rows) break;
      add_totals<T, Count>(totals[r],
                           args.sums + args.places[row + r] * args.stride + first_vector * kN);
    }
  }
}

template <typename T>
void multiply(const ProductArgs<T>& args) {
  for_each_group<kProductVectors<T>>(args.vectors, args.vectors_at_once,
                                     [&]<int Count>(std::int64_t first) {
                                       args.step == 1 ? multiply_group<T, Count, false>(args, first)
                                                      : multiply_group<T, Count, true>(args, first);
                                     });
}

template <typename T, int Count>
[[gnu::noinline]] void multiply_marked_group(const ProductArgs<T>& args, const std::uint64_t* masks,
                                             std::int64_t first_vector) {
  constexpr int kN = kLanes<T>;
  using V = Vector<T, kN>;
  const T* const right = args.right + first_vector * kTileElements<T>;
  const std::int64_t step = args.step;
  for (std::int64_t row = 0; row < args.rows; ++row) {
    std::uint64_t mask = masks[row];
    if (mask == 0) continue;
    if (row % 4 == 0) fetch_some(*args.upcoming, kFetchesInFlight);
    const T* const left = args.left[row] + args.first;
    V totals[Count];
    EDGEWISE_UNROLL
    for (int i = 0; i < Count; ++i) totals[i] = V{};
    do {
      const std::int64_t k = static_cast<unsigned>(__builtin_ctzll(mask));
      mask &= mask - 1;
      const V factor = splat<kN>(left[k * step]);
      EDGEWISE_UNROLL
      for (int i = 0; i < Count; ++i) {
        totals[i] += factor * load<kN>(right + k * kN + i * kTileElements<T>);
      }
    } while (mask != 0);
    add_totals<T, Count>(totals, args.sums + args.places[row] * args.stride + first_vector * kN);
  }
}

template <typename T>
void multiply_marked(const ProductArgs<T>& args, const std::uint64_t* masks) {
  for_each_group<kMarkedVectors<T>>(
      args.vectors, args.vectors_at_once,
      [&]<int Count>(std::int64_t first) { multiply_marked_group<T, Count>(args, masks, first); });
}

template <typename T>
std::int64_t mark_rows(const T* const* rows, int count, std::int64_t first, int depth,
                       std::uint64_t* masks) {
  constexpr int kN = kLanes<T>;
  std::int64_t found = 0;
  for (int row = 0; row < count; ++row) {
    const T* const values = rows[row] + first;
    std::uint64_t mask = 0;
    const auto mark = [&](std::int64_t k) EDGEWISE_INLINE_LAMBDA {
      mask |= std::uint64_t{nonzero_lanes<kN, T>(load<kN>(values + k))} << k;
    };
    if (depth == kBlockRows) {
      EDGEWISE_UNROLL
      for (int k = 0; k < kBlockRows; k += kN) mark(k);
    } else if (depth >= kN) {
      for_each_vector<kN>(depth, mark);
    } else {
      for (int k = 0; k < depth; ++k) mask |= std::uint64_t{values[k] != 0} << k;
    }
    masks[row] = mask;
    found += __builtin_popcountll(mask);
  }
  return found;
}

template <typename T>
std::int64_t mark_columns(const T* packed, int count, std::int64_t vectors, std::uint64_t* masks) {
  constexpr int kN = kLanes<T>;
  constexpr int kHalf = kBlockRows / 2;
  using Lanes = Vector<LaneInt<T>, kN>;
  std::int64_t found = 0;
  for (; vectors > 0; --vectors, packed += kTileElements<T>, masks += kN) {
    const auto marks_of = [&](int begin, int end) EDGEWISE_INLINE_LAMBDA {
      Lanes marks = {};
      _Pragma("GCC unroll 4") for (std::int64_t k = end - 1; k >= begin; --k) {
        marks = marks + marks - (load<kN>(packed + k * kN) != 0);
      }
      return marks;
    };
    const Lanes low = marks_of(0, count < kHalf ? count : kHalf);
    const Lanes high = marks_of(kHalf, count);
    EDGEWISE_UNROLL
    for (int i = 0; i < kN; ++i) {
      masks[i] = static_cast<std::uint64_t>(high[i]) << kHalf | static_cast<std::uint32_t>(low[i]);
      found += __builtin_popcountll(masks[i]);
    }
  }
  return found;
}

template <typename T>
void pack(const T* const* rows, int count, std::int64_t width, T* packed) {
  constexpr int kN = kLanes<T>;
  for (int k = 0; k < count; ++k, packed += kN) {
    const T* const row = rows[k];
    T* to = packed;
    std::int64_t column = 0;
    for (; column + kN <= width; column += kN, to += kTileElements<T>) {
      store<kN>(to, load<kN>(row + column));
    }
    if (column == width) continue;
    store<kN>(to, Vector<T, kN>{});
    EDGEWISE_UNROLL
    for (int i = 0; i < kN - 1; ++i) {
      if (column + i < width) to[i] = row[column + i];
    }
  }
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
