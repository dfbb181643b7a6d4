// A loop shape for stores to computed addresses.
#pragma once

#include <cstdint>

namespace edgewise {

/// Calls write(read(i)) for each i in [begin, end), in order, but with several reads before their
/// writes. Where speculative store bypass is disabled, as under many hypervisors, a load waits for
/// the address of every earlier store, and a plain loop would handle one item at a time.
template <int Batch = 8, typename Read, typename Write>
__attribute__((always_inline)) inline void read_then_write(std::int64_t begin, std::int64_t end,
                                                           Read read, Write write) {
  for (; begin + Batch <= end; begin += Batch) {
    decltype(read(begin)) batch[Batch];
#pragma GCC unroll 16
    for (int i = 0; i < Batch; ++i) batch[i] = read(begin + i);
#pragma GCC unroll 16
    for (int i = 0; i < Batch; ++i) write(batch[i]);
  }
  for (; begin < end; ++begin) write(read(begin));
}

}  // namespace edgewise
