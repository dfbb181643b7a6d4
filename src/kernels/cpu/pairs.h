// Kernels over the two ends of each edge. They have no loop over rows to mispredict.
#pragma once

#include "kernels/cpu/combine.h"
#include "kernels/cpu/convert.h"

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

template <typename T, int N>
void dot_pairs(const PairArgs args) {  // A copy, which no store can alias.
  using A = Accumulator<T>;
  using V = Vector<A, N>;
  const T* a = static_cast<const T*>(args.a);
  const T* b = static_cast<const T*>(args.b);
  const std::int64_t last = args.width - N;
  const auto fresh = lane_numbers<LaneInt<A>, N>() >= static_cast<LaneInt<A>>(-last & (N - 1));
  for_each_pair<T>(args, [&](std::int64_t i, auto a_at, auto b_at) EDGEWISE_INLINE_LAMBDA {
    const auto product = [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
      return load<N>(a + a_at + column) * load<N>(b + b_at + column);
    };
    // The last vector overlaps the one before it; only its fresh lanes count.
    V even = fresh ? product(last) : V{};
    V odd = {};
    std::int64_t column = 0;
    for (; column + N < last; column += std::int64_t{2} * N) {
      odd += product(column);
      even += product(column + N);
    }
    if (column < last) odd += product(column);
    static_cast<A*>(args.out)[i * args.out_stride] =
        fold<1, A, N>(even + odd, Rule<Combine::sum>());
  });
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
