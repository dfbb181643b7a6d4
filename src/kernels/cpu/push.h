// The push kernel, for narrow unsorted rows: one pass with no sort and no unpredictable branch.
#pragma once

#include "kernels/cpu/combine.h"
#include "kernels/cpu/convert.h"

namespace edgewise::cpu::EDGEWISE_BUILD {

constexpr int kPushVectors = 2;

template <typename T, Combine C, int N, int Count, typename Index>
EDGEWISE_INLINE PushResult push_rows(const PushArgs& args, const Index* index) {
  using A = Accumulator<T>;
  constexpr Rule<C> kRule;
  constexpr A kIdentity = kRule.template identity<A>();
  constexpr std::int64_t kAhead = 32;
  const T* src = static_cast<const T*>(args.src);
  A* totals = static_cast<A*>(args.totals);
  std::int64_t* counts = args.counts;
  const std::int64_t width = Count == 1 ? N : args.width;
  const std::int64_t size = args.index.size();
  const auto groups = static_cast<std::uint64_t>(args.groups);

  for (std::int64_t i = 0; i < size; ++i, src += width) {
    const std::int64_t group = index[i];
    if (static_cast<std::uint64_t>(group) >= groups) return PushResult::bad_index;
    if (kRule.kExtreme && load<1>(src) == kIdentity) return PushResult::ambiguous;
    if (N > 1 && i + kAhead < size) {
      prefetch(totals, index[i + kAhead] * width * std::int64_t{sizeof(A)});
    }
    A* total = totals + group * width;
    Vector<A, N> updated[Count];
    EDGEWISE_UNROLL
    for (int k = 0; k < Count; ++k) {
      const std::int64_t column = tile_column<N, Count>(k, width);
      updated[k] = kRule(load<N>(total + column), load<N>(src + column));
    }
    EDGEWISE_UNROLL
    for (int k = 0; k < Count; ++k) {
      store<N>(total + tile_column<N, Count>(k, width), updated[k]);
    }
    if (C == Combine::sum && counts != nullptr) ++counts[group];
  }
  return PushResult::done;
}

template <typename T, Combine C, int N, int Count>
PushResult push(const PushArgs& args) {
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
