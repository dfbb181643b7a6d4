// The push kernel, for narrow unsorted rows: one pass with no sort and no unpredictable branch.
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/tile.h"
#include "runtime/batched_loop.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

constexpr int kPushVectors = 2;

template <typename T, Combine C, int N, int Count, typename Index>
EDGEWISE_INLINE bool push_rows(const PushArgs& args, const Index* index) {
  using A = Accumulator<T>;
  constexpr Rule<C> kRule;
  constexpr A kIdentity = kRule.template identity<A>();
  constexpr std::int64_t kAhead = 32;
  constexpr std::int64_t kRun = 512;
  const T* src = static_cast<const T*>(args.src);
  A* totals = static_cast<A*>(args.totals);
  const std::int64_t width = Count == 1 ? N : args.width;
  const std::int64_t size = args.index.size();
  const auto groups = static_cast<std::uint64_t>(args.groups);

  // A bad index goes to group 0, and ends the work after its run.
  bool failed = false;
  const auto group_at = [&](std::int64_t i) EDGEWISE_INLINE_LAMBDA {
    const auto group = static_cast<std::uint64_t>(std::int64_t{index[i]});
    if (group >= groups) [[unlikely]] {
      failed = true;
      return std::int64_t{0};
    }
    return static_cast<std::int64_t>(group);
  };
  const auto update = [&](std::int64_t group) EDGEWISE_INLINE_LAMBDA {
    if (kRule.kExtreme && load<1>(src) == kIdentity) [[unlikely]]
      failed = true;
    A* total = totals + group * width;
    Vector<A, N> updated[Count];
    EDGEWISE_UNROLL
    for (int k = 0; k < Count; ++k) {
      const std::int64_t column = tile_column<N, Count>(k, width);
      updated[k] = kRule(load<N>(total + column), load<N>(src + column));
    }
    EDGEWISE_UNROLL
    for (int k = 0; k < Count; ++k) store<N>(total + tile_column<N, Count>(k, width), updated[k]);
    src += width;
  };
  for (std::int64_t begin = 0; begin < size && !failed; begin += kRun) {
    const std::int64_t end = begin + kRun < size ? begin + kRun : size;
    const std::int64_t ahead = end + kAhead <= size ? kAhead : 0;
    const auto fetch_group_at = [&](std::int64_t i) EDGEWISE_INLINE_LAMBDA {
      if (N > 1) prefetch(totals, index[i + ahead] * width * std::int64_t{sizeof(A)});
      return group_at(i);
    };
    read_then_write<(N == 1 ? 8 : 4)>(begin, end, fetch_group_at, update);
    if (C == Combine::sum && args.counts != nullptr) {
      read_then_write(begin, end, group_at,
                      [counts = args.counts](auto group) { ++counts[group]; });
    }
  }
  return !failed;
}

template <typename T, Combine C, int N, int Count>
bool push(const PushArgs& args) {
  const void* index = args.index.data();
  return args.index.is_wide()
             ? push_rows<T, C, N, Count>(args, static_cast<const std::int64_t*>(index))
             : push_rows<T, C, N, Count>(args, static_cast<const std::int32_t*>(index));
}

template <typename T>
PushKernel choose_push(Combine combine, int width) {
  return with_combine(combine, [=]<Combine C>() -> PushKernel {
    if constexpr (C == Combine::sum || C == Combine::min || C == Combine::max) {
      if (width > kPushVectors * kLanes<T>) return nullptr;
      return with_tile<kLanes<T>, kPushVectors>(
          width, []<int N, int Count>() -> PushKernel { return push<T, C, N, Count>; });
    } else {
      return nullptr;
    }
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
