// Compiled once for each instruction set.
#include "kernels/cpu/element_kernels.h"

#include "kernels/cpu/lane_bits.h"

namespace edgewise::cpu::EDGEWISE_BUILD {
namespace {

template <int N, typename T>
EDGEWISE_INLINE void drop_vector(const DropArgs& args, int first) {
  using A = Accumulator<T>;
  const auto is_kept =
      convert<LaneInt<A>, N>(draws<N>(args.key, args.first + first) >= args.threshold);
  const Vector<A, N> factor = is_kept ? splat<N>(static_cast<A>(args.scale)) : Vector<A, N>{};
  store<N>(static_cast<T*>(args.out) + first,
           load<N>(static_cast<const T*>(args.x) + first) * factor);
}

/// Not by an overlapping vector, which would scale twice in place.
template <typename T>
EDGEWISE_INLINE void drop_last_few(const DropArgs& args) {
  for (int i = args.count - args.count % kLanes<T>; i < args.count; ++i) drop_vector<1, T>(args, i);
}

template <typename T>
void drop(const DropArgs& given) {
  const DropArgs args = given;  // A copy, which no store can alias.
  constexpr int kStep = kLanes<T>;
  for (int i = 0; i + kStep <= args.count; i += kStep) drop_vector<kStep, T>(args, i);
  drop_last_few<T>(args);
}

template <typename T>
void drop_nonzeros(const DropArgs& given) {
  const DropArgs args = given;
  constexpr int kStep = kLanes<T>;
  const T* x = static_cast<const T*>(args.x);
  // Listing them first leaves no branch to mispredict.
  std::uint16_t firsts[kRunElements / kStep];
  int found = 0;
  _Pragma("GCC unroll 4") for (int i = 0; i <= args.count - kStep; i += kStep) {
    firsts[found] = static_cast<std::uint16_t>(i);
    found += nonzero_lanes<kStep, Accumulator<T>>(load<kStep>(x + i)) != 0 ? 1 : 0;
    store_raw(static_cast<T*>(args.out) + i, load_raw<Vector<char, sizeof(T) * kStep>>(x + i));
  }
  for (int i = 0; i < found; ++i) drop_vector<kStep, T>(args, firsts[i]);
  drop_last_few<T>(args);
}

template <typename T>
int list_nonzeros(const void* data, int count, std::uint16_t* places) {
  constexpr int kStep = kLanes<T>;
  constexpr int kWord = 64;
  constexpr int kAtOnce = 4;
  const T* x = static_cast<const T*>(data);
  int found = 0;
  for (int first = 0; first + kWord <= count; first += kWord) {
    std::uint64_t bits = 0;
    EDGEWISE_UNROLL
    for (int i = 0; i < kWord; i += kStep) {
      bits |= std::uint64_t{nonzero_lanes<kStep, Accumulator<T>>(load<kStep>(x + first + i))} << i;
    }
    // Nearly every word takes one turn. The next word overwrites what is too much.
    std::uint16_t* next = places + found;
    found += __builtin_popcountll(bits);
    do {
      EDGEWISE_UNROLL
      for (int i = 0; i < kAtOnce; ++i, bits &= bits - 1) {
        *next++ = static_cast<std::uint16_t>(first + __builtin_ctzll(bits | (1ULL << 63)));
      }
    } while (bits != 0);
  }
  for (int i = count - count % kWord; i < count; ++i) {
    places[found] = static_cast<std::uint16_t>(i);
    found += load<1>(x + i) != 0 ? 1 : 0;
  }
  return found;
}

template <typename T>
std::int64_t count_nonzeros(const void* data, std::int64_t count) {
  constexpr int kStep = kLanes<T>;
  const T* x = static_cast<const T*>(data);
  Vector<LaneInt<Accumulator<T>>, kStep> lanes = {};
  _Pragma("GCC unroll 4") for (std::int64_t i = 0; i <= count - kStep; i += kStep) {
    lanes -= load<kStep>(x + i) != 0;
  }
  std::int64_t found = 0;
  for (int lane = 0; lane < kStep; ++lane) found += lanes[lane];
  for (std::int64_t i = count - count % kStep; i < count; ++i) found += load<1>(x + i) != 0 ? 1 : 0;
  return found;
}

template <typename T>
bool is_finite(const void* data, int count) {
  constexpr int kStep = kLanes<T>;
  using Lanes = Vector<LaneInt<Accumulator<T>>, kStep>;
  const T* x = static_cast<const T*>(data);
  Lanes is_bad = {};
  for (int i = 0; i + kStep <= count; i += kStep) is_bad |= load<kStep>(x + i) * 0 != 0;
  bool all = true;
  for (int lane = 0; lane < kStep; ++lane) all &= is_bad[lane] == 0;
  for (int i = count - count % kStep; i < count; ++i) all &= load<1>(x + i) * 0 == 0;
  return all;
}

template <typename T>
constexpr ElementKernels kElementTable = {drop<T>, drop_nonzeros<T>, list_nonzeros<T>,
                                          count_nonzeros<T>, is_finite<T>};

}  // namespace

const ElementKernels& element_kernels(DType dtype) {
  if (dtype == DType::float64) return kElementTable<double>;
  if (dtype == DType::float16) return kElementTable<Float16>;
  if (dtype == DType::bfloat16) return kElementTable<BFloat16>;
  return kElementTable<float>;
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD
