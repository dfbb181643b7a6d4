// The softmax of each run. Exponentials are taken for the whole block at once, in full vectors.
// Moderate scores, which nearly all are, need no peak subtracted first.
#pragma once

#include <limits>

#include "kernels/cpu/block_kernels.h"
#include "kernels/cpu/exp.h"
#include "kernels/cpu/rules.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// Not -inf, which would make NaN of a run that holds nothing else.
template <typename T>
constexpr T kNoPeak = std::numeric_limits<T>::lowest();

/// Calls body(first element, end, normalizers) for each vector of columns of each run.
template <int N, typename T, typename Body>
EDGEWISE_INLINE void for_each_run(const SoftmaxArgs<T>& args, const Body& body) {
  const std::int64_t width = args.width;
  for (std::int64_t run = 0; run < args.runs.count; ++run) {
    T* normalizers = args.normalizers + args.runs.out_rows[run] * 2 * width;
    const std::int64_t first = (args.runs.offsets[run] - args.runs.offsets[0]) * width;
    const std::int64_t end = (args.runs.offsets[run + 1] - args.runs.offsets[0]) * width;
    for_each_vector<N>(width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      body(first + column, end, normalizers + column);
    });
  }
}

template <typename T, int N>
void subtract_peaks(const SoftmaxArgs<T> args) {  // A copy, which no store can alias.
  for_each_run<N>(args, [&](std::int64_t first, std::int64_t end, T* peaks) EDGEWISE_INLINE_LAMBDA {
    Vector<T, N> peak = splat<N>(kNoPeak<T>);
    for (std::int64_t at = first; at < end; at += args.width) {
      const auto score = load<N>(args.scores + at);
      peak = score > peak ? score : peak;
    }
    store<N>(peaks, peak);
    for (std::int64_t at = first; at < end; at += args.width) {
      store<N>(args.scratch + at, load<N>(args.scores + at) - peak);
    }
  });
}

template <typename T, int N>
EDGEWISE_INLINE void store_totals(T* peaks, std::int64_t width, Vector<T, N> total,
                                  bool has_peaks) {
  if (!has_peaks) store<N>(peaks, total == 0 ? splat<N>(kNoPeak<T>) : Vector<T, N>{});
  store<N>(peaks + width, total);
}

template <typename T, int N>
void normalize_columns(const SoftmaxArgs<T> args, bool has_peaks) {
  using V = Vector<T, N>;
  for_each_run<N>(args, [&](std::int64_t first, std::int64_t end, T* peaks) EDGEWISE_INLINE_LAMBDA {
    V total = {};
    for (std::int64_t at = first; at < end; at += args.width) total += load<N>(args.scratch + at);
    store_totals<T, N>(peaks, args.width, total, has_peaks);
    const V inverse = total == 0 ? V{} : 1 / total;
    for (std::int64_t at = first; at < end; at += args.width) {
      store<N>(args.out + at, load<N>(args.scratch + at) * inverse);
    }
  });
}

template <typename T, int Width, int... Lanes>
EDGEWISE_INLINE auto repeated(Vector<T, Width> row, std::integer_sequence<int, Lanes...>) {
  if constexpr (Width == 1) {
    return splat<sizeof...(Lanes)>(row);
  } else {
    return Vector<T, sizeof...(Lanes)>{row[Lanes % Width]...};
  }
}

/// For rows that divide a vector. A run's end is a mask, and its results spill into the next run's
/// place, so that most runs take no branch at all.
template <typename T, int Width>
void normalize_packed(const SoftmaxArgs<T> args, bool has_peaks, std::int64_t size) {
  constexpr int kN = kLanes<T>;
  constexpr int kCount = 4;
  constexpr int kStep = kN * kCount;
  static_assert(kStep <= kSoftmaxPadding);
  using V = Vector<T, kN>;
  const auto lanes = lane_numbers<LaneInt<T>, kN>();
  for_each_run<Width>(
      args, [&](std::int64_t first, std::int64_t end, T* peaks) EDGEWISE_INLINE_LAMBDA {
        V sums[kCount] = {};
        std::int64_t at = first;
        do {
          const auto left = static_cast<LaneInt<T>>(end - at);
          EDGEWISE_UNROLL
          for (int i = 0; i < kCount; ++i) {
            sums[i] += lanes + i * kN < left ? load<kN>(args.scratch + at + i * kN) : V{};
          }
        } while ((at += kStep) < end);
        const auto total =
            fold<Width, T, kN>((sums[0] + sums[1]) + (sums[2] + sums[3]), Rule<Combine::sum>());
        store_totals<T, Width>(peaks, Width, total, has_peaks);
        const V totals = repeated<T, Width>(total, std::make_integer_sequence<int, kN>());
        const V inverse = totals == 0 ? V{} : 1 / totals;
        if (at > size) [[unlikely]] {
          for (at = first; at < end; ++at) args.out[at] = args.scratch[at] * inverse[at % Width];
          return;
        }
        at = first;
        do {
          EDGEWISE_UNROLL
          for (int i = 0; i < kCount; ++i) {
            store<kN>(args.out + at + i * kN, load<kN>(args.scratch + at + i * kN) * inverse);
          }
        } while ((at += kStep) < end);
      });
}

template <typename T>
void run_softmax(const SoftmaxArgs<T>& args) {
  const std::int64_t size =
      (args.runs.offsets[args.runs.count] - args.runs.offsets[0]) * args.width;
  const bool has_peaks = !exponentiate(args.scores, size, args.scratch);
  with_lanes<kLanes<T>>(args.width, [&]<int N>() {
    if (has_peaks) {
      subtract_peaks<T, N>(args);
      exponentiate(args.scratch, size, args.scratch);
    }
    args.width == N ? normalize_packed<T, N>(args, has_peaks, size)
                    : normalize_columns<T, N>(args, has_peaks);
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
