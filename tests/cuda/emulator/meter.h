// Counts launches, and the bytes of device memory that the kernels load and store.
//
// A word counts once for each warp that loads it, and once for each that stores it. So nothing is
// credited to a cache that warps share, as nothing is to torch's gathers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace edgewise::cuda::meter {

void count_launch();

/// 1, unless grids are being thinned.
unsigned stride_for(unsigned blocks, bool runs_all);

/// What follows stands for so many blocks.
void start_block(unsigned share);

extern unsigned current_share;
void count_words(std::uintptr_t address, std::size_t bytes, bool is_store);

inline void count_access(const void* address, std::size_t bytes, bool is_store) {
  if (current_share > 0) count_words(reinterpret_cast<std::uintptr_t>(address), bytes, is_store);
}

}  // namespace edgewise::cuda::meter
