// Products of a block's rows, read where they are. A row's result does not depend on the others.
#pragma once

#include "kernels/cpu/pass_columns.h"
#include "kernels/cpu/products.h"

namespace edgewise::cpu::EDGEWISE_BUILD::pass {

// A tile's totals fill the registers that one row of a panel leaves.
constexpr int kTileRows = 6;
constexpr int kPanelVectors = kProductRows / 2;
template <typename T>
constexpr int kPanelWidth = kPanelVectors * kLanes<T>;

template <typename T, int Rows, int Vectors, typename Left, typename Right>
EDGEWISE_INLINE void multiply_tile(std::int64_t depth, const Left& left, const Right& right,
                                   Lanes<T> (&totals)[Rows][Vectors]) {
  EDGEWISE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    EDGEWISE_UNROLL
    for (int i = 0; i < Vectors; ++i) totals[r][i] = Lanes<T>{};
  }
  if (depth < 1) __builtin_unreachable();
  _Pragma("GCC unroll 2") for (std::int64_t k = 0; k < depth; ++k) {
    Lanes<T> values[Vectors];
    EDGEWISE_UNROLL
    for (int i = 0; i < Vectors; ++i) values[i] = at(right(k) + i * kLanes<T>);
    EDGEWISE_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Lanes<T> factor = all(left(r, k));
      EDGEWISE_UNROLL
      for (int i = 0; i < Vectors; ++i) totals[r][i] += factor * values[i];
    }
  }
}

/// Calls body.operator()<Rows, Vectors>() for the tile that covers most of what is left.
template <typename T, typename Body>
EDGEWISE_INLINE void with_tile(std::int64_t rows, std::int64_t columns, const Body& body) {
  with_count<kTileRows / 2>((rows + 1) / 2, [&]<int Pairs>() EDGEWISE_INLINE_LAMBDA {
    with_count<kPanelVectors>(vectors_in<T>(columns), [&]<int Vectors>() EDGEWISE_INLINE_LAMBDA {
      body.template operator()<2 * Pairs, Vectors>();
    });
  });
}

template <typename T>
EDGEWISE_INLINE std::int64_t count_tiles(std::int64_t rows, std::int64_t width) {
  return (rows + kTileRows - 1) / kTileRows * ((width + kPanelWidth<T> - 1) / kPanelWidth<T>);
}

template <typename T, int Rows, int Vectors>
[[gnu::noinline]] void multiply_rows(const MultiplyArgs<T>& args, int first, std::int64_t column,
                                     const T* panel) {
  const bool is_short = first + Rows > args.rows;
  const T* left[Rows];
  EDGEWISE_UNROLL
  for (int r = 0; r < Rows; ++r) left[r] = args.left[r == Rows - 1 && is_short ? first : first + r];
  Lanes<T> totals[Rows][Vectors];
  multiply_tile<T>(
      args.depth, [&](int r, std::int64_t k) EDGEWISE_INLINE_LAMBDA { return left[r][k]; },
      [&, step = args.step](std::int64_t k) EDGEWISE_INLINE_LAMBDA { return panel + k * step; },
      totals);
  const RowsIn<T> addend = args.addend;
  const RowsOut<T> out = args.out;
  EDGEWISE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    if (r == Rows - 1 && is_short) break;
    T* const to = out[first + r] + column;
    if (addend) {
      EDGEWISE_UNROLL
      for (int i = 0; i < Vectors; ++i)
        totals[r][i] += at(addend[first + r] + column + i * kLanes<T>);
    }
    EDGEWISE_UNROLL
    for (int i = 0; i < Vectors; ++i) store_raw(to + i * kLanes<T>, totals[r][i]);
  }
}

template <typename T>
void multiply(const MultiplyArgs<T>& args) {
  Fetcher fetcher(args.ahead, count_tiles<T>(args.rows, args.width));
  const T* panel = args.right;
  for (std::int64_t column = 0; column < args.width; column += kPanelWidth<T>) {
    for (int row = 0; row < args.rows; row += kTileRows) {
      fetcher.step();
      with_tile<T>(args.rows - row, args.width - column, [&]<int Rows, int Vectors>() {
        multiply_rows<T, Rows, Vectors>(args, row, column, panel);
      });
    }
    if (column + kPanelWidth<T> < args.width) panel += args.panel_step;
  }
}

template <typename T>
[[gnu::noinline]] void place_partial_tile(const OuterSumArgs<T>& args, const T* tile, int rows,
                                          std::int64_t first, std::int64_t column) {
  const std::int64_t room = args.width - column;
  const std::int64_t width = room < kPanelWidth<T> ? room : kPanelWidth<T>;
  for (int r = 0; r < rows && first + r < args.height; ++r, tile += kPanelWidth<T>) {
    T* const to = args.out + (first + r) * args.width + column;
    args.adds ? add_row(tile, T{1}, width, to) : copy_row(tile, width, to);
  }
}

template <typename T, int Rows, int Vectors>
[[gnu::noinline]] void sum_outer_tile(const OuterSumArgs<T>& args, std::int64_t first,
                                      std::int64_t column) {
  const RowsIn<T> left = args.left;
  const RowsIn<T> right = args.right;
  Lanes<T> totals[Rows][Vectors];
  multiply_tile<T>(
      args.rows, [&](int r, std::int64_t k) EDGEWISE_INLINE_LAMBDA { return left[k][first + r]; },
      [&](std::int64_t k) EDGEWISE_INLINE_LAMBDA { return right[k] + column; }, totals);
  const bool is_whole = first + Rows <= args.height && column + Vectors * kLanes<T> <= args.width;
  const bool adds = is_whole && args.adds;
  T tile[Rows * kPanelWidth<T>];
  T* const to = is_whole ? args.out + first * args.width + column : tile;
  const std::int64_t stride = is_whole ? args.width : kPanelWidth<T>;
  EDGEWISE_UNROLL
  for (int r = 0; r < Rows; ++r) {
    EDGEWISE_UNROLL
    for (int i = 0; i < Vectors; ++i) {
      T* const place = to + r * stride + i * kLanes<T>;
      store_raw(place, adds ? at(place) + totals[r][i] : totals[r][i]);
    }
  }
  if (!is_whole) place_partial_tile(args, tile, Rows, first, column);
}

template <typename T>
void sum_outer(const OuterSumArgs<T>& args) {
  Fetcher fetcher(args.ahead, count_tiles<T>(args.height, args.width));
  // Many rows overflow the cache unless a panel is finished first. With few, writing in order pays.
  const std::int64_t together = args.rows > 8 * kTileRows ? kPanelWidth<T> : args.width;
  for (std::int64_t first = 0; first < args.width; first += together) {
    for (std::int64_t row = 0; row < args.height; row += kTileRows) {
      for (std::int64_t column = first; column < first + together; column += kPanelWidth<T>) {
        fetcher.step();
        with_tile<T>(args.height - row, args.width - column, [&]<int Rows, int Vectors>() {
          sum_outer_tile<T, Rows, Vectors>(args, row, column);
        });
      }
    }
  }
}

template <int Distance, typename V, int... Lane>
EDGEWISE_INLINE V swapped(V x, std::integer_sequence<int, Lane...>) {
  return V{x[Lane ^ Distance]...};
}

/// With as many vectors as lanes, lane i is the sum of vector i.
template <typename T, int Count>
EDGEWISE_INLINE Lanes<T> sums_of(const Lanes<T>* vectors) {
  if constexpr (Count == 1) {
    return vectors[0];
  } else {
    constexpr int kHalf = Count / 2;
    const Lanes<T> low = sums_of<T, kHalf>(vectors);
    const Lanes<T> high = sums_of<T, kHalf>(vectors + kHalf);
    const auto is_high = (lane_numbers<LaneInt<T>, kLanes<T>>() & kHalf) != 0;
    return (is_high ? high : low) +
           swapped<kHalf>(is_high ? low : high, std::make_integer_sequence<int, kLanes<T>>());
  }
}

template <typename T>
void dots(const DotsArgs<T>& given) {
  constexpr int kN = kLanes<T>;
  const DotsArgs<T> args = given;
  const std::int64_t whole = args.depth / kN * kN;
  Fetcher fetcher(args.ahead, args.rows);
  for (int row = 0; row < args.rows; ++row) {
    fetcher.step();
    const T* const in = args.in[row];
    const T* matrix = args.matrices[row];
    T* const out = args.out[row];
    std::int64_t first = 0;
    for (; first + kN <= args.width; first += kN, matrix += kN * args.depth) {
      Lanes<T> totals[kN];
      EDGEWISE_UNROLL
      for (int i = 0; i < kN; ++i) totals[i] = Lanes<T>{};
      for (std::int64_t k = 0; k < whole; k += kN) {
        EDGEWISE_UNROLL
        for (int i = 0; i < kN; ++i) totals[i] += at(in + k) * at(matrix + i * args.depth + k);
      }
      if (whole < args.depth) {
        EDGEWISE_UNROLL
        for (int i = 0; i < kN; ++i) {
          totals[i] +=
              leading<T>(at(in + whole) * at(matrix + i * args.depth + whole), args.depth - whole);
        }
      }
      store_raw(out + first, sums_of<T, kN>(totals));
    }
    for (; first < args.width; ++first, matrix += args.depth) {
      out[first] = across<Combine::sum, T>(args.depth, [&](std::int64_t k) EDGEWISE_INLINE_LAMBDA {
        return at(in + k) * at(matrix + k);
      });
    }
  }
}

template <typename T>
void add_picked(const PickedArgs<T>& given) {
  const PickedArgs<T> args = given;
  for (std::int64_t i = 0; i < args.count; ++i) {
    add_row(args.from[args.picks[i]], args.factors[i], args.width,
            args.to + args.places[i] * args.stride);
  }
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD::pass
