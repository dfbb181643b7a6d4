// Kernels over the two ends of each edge. They have no loop over rows to mispredict.
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/rules.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

/// Calls body(i, offset into a, offset into b) for each pair, prefetching the rows of later ones.
template <typename T, typename Body>
EDGEWISE_INLINE void for_each_pair(const PairArgs& args, const Body& body) {
  const std::int64_t bytes = args.width * std::int64_t{sizeof(T)};
  const std::int64_t ahead = 2 + kMaxLookahead / (1 + bytes / kLineBytes);
  const auto fetch_row = [&](const void* base, std::int64_t row) EDGEWISE_INLINE_LAMBDA {
    const std::int64_t start = row * args.stride * std::int64_t{sizeof(T)};
    for (std::int64_t byte = 0; byte < bytes; byte += kLineBytes) prefetch(base, start + byte);
  };
  const std::int64_t prefetched = bytes < kLineBytes ? 0 : args.count - ahead;
  for (std::int64_t i = 0; i < args.count; ++i) {
    if (i < prefetched) {
      fetch_row(args.a, args.a_rows[i + ahead]);
      prefetch(args.b, args.b_rows[i + ahead] * args.stride * std::int64_t{sizeof(T)});
    }
    body(i, args.a_rows[i] * args.stride, args.b_rows[i] * args.stride);
  }
}

/// `Ways` dot products share one loop over the columns, and hide each other's latency.
template <typename T, int N, int Ways>
EDGEWISE_INLINE void dot_some(const PairArgs& args, std::int64_t first, std::int64_t ahead) {
  using A = Accumulator<T>;
  using V = Vector<A, N>;
  constexpr std::int64_t kVectorsPerLine = kLineBytes / (N * sizeof(T));
  const std::int64_t last = N == 1 ? 0 : args.width - N;
  const auto fresh = lane_numbers<LaneInt<A>, N>() >= static_cast<LaneInt<A>>(-last & (N - 1));
  const T* a[Ways];
  const T* b[Ways];
  V totals[Ways];
  EDGEWISE_UNROLL
  for (int way = 0; way < Ways; ++way) {
    a[way] = static_cast<const T*>(args.a) + args.a_rows[first + way] * args.stride;
    b[way] = static_cast<const T*>(args.b) + args.b_rows[first + way] * args.stride;
    // The last vector overlaps the one before it; only its fresh lanes count.
    totals[way] = fresh ? load<N>(a[way] + last) * load<N>(b[way] + last) : V{};
  }
  for (std::int64_t column = 0; column < last; column += N) {
    EDGEWISE_UNROLL
    for (int way = 0; way < Ways; ++way) {
      if (N == kLanes<T> && column / N % kVectorsPerLine == 0) {
        const std::int64_t later = args.a_rows[first + way + ahead] * args.stride + column;
        prefetch(args.a, later * std::int64_t{sizeof(T)});
      }
      totals[way] += load<N>(a[way] + column) * load<N>(b[way] + column);
    }
  }
  EDGEWISE_UNROLL
  for (int way = 0; way < Ways; ++way) {
    static_cast<A*>(args.out)[(first + way) * args.out_stride] =
        fold<1, A, N>(totals[way], Rule<Combine::sum>());
  }
}

template <typename T, int N>
void dot_pairs(const PairArgs args) {  // A copy, which no store can alias.
  constexpr int kWays = 4;
  const std::int64_t ahead =
      kWays + 96 * kLineBytes / (kLineBytes + args.width * std::int64_t{sizeof(T)});
  std::int64_t i = 0;
  for (; i + kWays <= args.count; i += kWays) {
    dot_some<T, N, kWays>(args, i, i + kWays + ahead <= args.count ? ahead : 0);
  }
  for (; i < args.count; ++i) dot_some<T, N, 1>(args, i, 0);
}

template <typename T>
void dot(const PairArgs& args) {
  with_lanes<kLanes<T>>(args.width, [&]<int N>() { dot_pairs<T, N>(args); });
}

template <typename T, int N>
void map_pairs(PairOp op, const PairArgs args) {
  using A = Accumulator<T>;
  for_each_pair<T>(args, [&](std::int64_t i, auto a_at, auto b_at) EDGEWISE_INLINE_LAMBDA {
    A* out = static_cast<A*>(args.out) + i * args.out_stride;
    for_each_vector<N>(args.width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      auto value = load<N>(static_cast<const T*>(args.a) + a_at + column);
      const auto other = load<N>(static_cast<const T*>(args.b) + b_at + column);
      if (op == PairOp::mul) {
        value *= other;
      } else if (op == PairOp::add) {
        value += other;
      } else if (op == PairOp::sub) {
        value -= other;
      } else if (op == PairOp::div) {
        if constexpr (std::is_floating_point_v<A>) value /= other;
      }
      store<N>(out + column, value);
    });
  });
}

template <typename T>
void pairwise(PairOp op, const PairArgs& args) {
  with_lanes<kLanes<T>>(args.width, [&]<int N>() { map_pairs<T, N>(op, args); });
}

template <typename T, int N>
void mark_winners(const WinnerArgs args) {
  using V = Vector<T, N>;
  const PairArgs& pairs = args.pairs;
  for_each_pair<T>(pairs, [&](std::int64_t i, auto a_at, auto b_at) EDGEWISE_INLINE_LAMBDA {
    const T weight = args.weights ? static_cast<const T*>(args.weights)[i] : T{1};
    T* out = static_cast<T*>(pairs.out) + i * pairs.out_stride;
    for_each_vector<N>(pairs.width, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      const V a = load<N>(static_cast<const T*>(pairs.a) + a_at + column);
      const V sent = a * weight;
      // A NaN message made the result NaN, so it won.
      const auto won =
          (sent == load<N>(static_cast<const T*>(pairs.b) + b_at + column)) | (sent != sent);
      V value = splat<N>(T{1});
      if (args.value != WinnerValue::one) {
        value = args.value == WinnerValue::a_times_share ? a : splat<N>(weight);
        value *= load<N>(static_cast<const T*>(args.shares) + b_at + column);
      }
      store<N>(out + column, won != 0 ? value : V{});
    });
  });
}

template <typename T>
void winners(const WinnerArgs& args) {
  if constexpr (std::is_floating_point_v<T>) {
    with_lanes<kLanes<T>>(args.pairs.width, [&]<int N>() { mark_winners<T, N>(args); });
  }
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
