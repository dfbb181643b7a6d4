// A stable sort by the least digit first, as phases of one launch.
//
// It is not CUB's, whose launches the host must make whether or not there is anything to sort.
// Each warp has a share of the keys. A pass counts each block's digits, adds the counts up, and
// lets every warp place its share in order.
#pragma once

#include <bit>

#include "kernels/cuda/threads.h"

namespace edgewise::cuda {

class RadixSort {
 public:
  /// `keys` lie below `bound`. They go to `sorted`, and their first positions to `order`.
  RadixSort(const Context& context, int blocks, const std::int32_t* keys, std::int64_t count,
            std::int64_t bound, std::int32_t* sorted, std::int32_t* order)
      : keys_(keys),
        count_(count),
        share_(parts(count, std::int64_t{blocks} * kThreads) * kWarp),
        blocks_(blocks),
        passes_(static_cast<int>(parts(bits_below(bound), kDigitBits))),
        result_{sorted, order} {
    const std::int64_t counters = std::int64_t{blocks + 1} * kDigits;
    const std::int64_t spare = passes_ > 1 ? count : 0;
    counts_ = context.workspace<std::int32_t>(counters + 2 * spare);
    spare_ = {counts_ + counters, counts_ + counters + spare};
  }

  __device__ int phases() const { return 3 * passes_; }

  __device__ void run(int phase) const {
    __shared__ Counters counters;
    const int pass = phase / 3;
    if (phase % 3 == 1) return add_up(counters[0]);
    count_digits(pass, counters);
    std::int32_t* of_block = counts_ + std::int64_t{blockIdx.x} * kDigits + threadIdx.x;
    const bool places = phase % 3 == 2;
    std::int32_t total = places ? *of_block + starts()[threadIdx.x] : 0;
    for (auto& of_warp : counters) {
      const std::int32_t count = of_warp[threadIdx.x];
      of_warp[threadIdx.x] = total;
      total += count;
    }
    if (places) {
      __syncthreads();
      place(pass, counters[threadIdx.x / kWarp]);
    } else {
      *of_block = total;
    }
  }

 private:
  static constexpr int kDigitBits = 8;
  static constexpr int kDigits = 1 << kDigitBits;
  static_assert(kDigits == kThreads, "each thread looks after one digit");
  using Counters = std::int32_t[kThreads / kWarp][kDigits];

  struct Pairs {
    std::int32_t* keys;
    std::int32_t* order;
  };

  static std::int64_t bits_below(std::int64_t bound) {
    return 32 - std::countl_zero(static_cast<std::uint32_t>(std::max<std::int64_t>(bound - 1, 1)));
  }

  /// The passes alternate, so that the last one writes the result.
  __device__ Pairs written_by(int pass) const {
    return (passes_ - pass) % 2 == 1 ? result_ : spare_;
  }
  __device__ const std::int32_t* keys_for(int pass) const {
    return pass == 0 ? keys_ : written_by(pass - 1).keys;
  }
  __device__ static int digit_of(std::int32_t key, int pass) {
    return (key >> (pass * kDigitBits)) & (kDigits - 1);
  }
  __device__ std::int64_t share_begin() const { return row_of_thread(kWarp) * share_; }
  __device__ std::int64_t share_end() const { return min(share_begin() + share_, count_); }
  __device__ std::int32_t* starts() const { return counts_ + std::int64_t{blocks_} * kDigits; }

  __device__ void count_digits(int pass, Counters& counters) const {
    for (auto& of_warp : counters) of_warp[threadIdx.x] = 0;
    __syncthreads();
    const std::int32_t* keys = keys_for(pass);
    std::int32_t* own = counters[threadIdx.x / kWarp];
    const std::int64_t end = share_end();
    for (std::int64_t i = share_begin() + threadIdx.x % kWarp; i < end; i += kWarp) {
      atomicAdd(own + digit_of(keys[i], pass), 1);
    }
    __syncthreads();
  }

  /// Each count becomes the sum of the earlier blocks', and `starts` that of the lesser digits'.
  __device__ void add_up(std::int32_t* totals) const {
    constexpr int kInFlight = 16;
    if (blockIdx.x != 0) return;
    std::int32_t* column = counts_ + threadIdx.x;
    std::int32_t total = 0;
    for (std::int64_t base = 0; base < blocks_; base += kInFlight) {
      std::int32_t loaded[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        loaded[k] = base + k < blocks_ ? column[(base + k) * kDigits] : 0;
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (base + k < blocks_) column[(base + k) * kDigits] = total;
        total += loaded[k];
      }
    }
    totals[threadIdx.x] = total;
    __syncthreads();
    std::int32_t start = 0;
    for (unsigned digit = 0; digit < threadIdx.x; ++digit) start += totals[digit];
    starts()[threadIdx.x] = start;
  }

  /// Of the lanes that hold one digit, the first claims room for all.
  __device__ void place(int pass, std::int32_t* cursors) const {
    const std::int32_t* keys = keys_for(pass);
    const std::int32_t* order = pass == 0 ? nullptr : written_by(pass - 1).order;
    const Pairs out = written_by(pass);
    const unsigned lane = threadIdx.x % kWarp;
    const std::int64_t end = share_end();
    for (std::int64_t base = share_begin(); base < end; base += kWarp) {
      const std::int64_t i = base + lane;
      const std::int32_t key = i < end ? keys[i] : 0;
      const auto number = i < end && order != nullptr ? order[i] : static_cast<std::int32_t>(i);
      const int digit = i < end ? digit_of(key, pass) : kDigits;
      const unsigned peers = __match_any_sync(kWholeWarp, digit);
      const int rank = __popc(peers & ((1U << lane) - 1));
      std::int32_t first = rank == 0 && i < end ? atomicAdd(cursors + digit, __popc(peers)) : 0;
      first = __shfl_sync(kWholeWarp, first, __ffs(static_cast<int>(peers)) - 1);
      if (i >= end) continue;
      out.keys[first + rank] = key;
      out.order[first + rank] = number;
    }
  }

  const std::int32_t* keys_;
  std::int64_t count_;
  std::int64_t share_;
  int blocks_;
  int passes_;
  Pairs result_;
  Pairs spare_ = {};
  std::int32_t* counts_ = nullptr;  // [blocks + 1, digits]
};

}  // namespace edgewise::cuda
