#include "meter.h"

#include <vector>

#include "kernels/cuda/platform.h"

namespace edgewise::cuda::meter {
namespace {

constexpr unsigned kBlocksOfASample = 48;
constexpr unsigned kWordsPerWarp = 1 << 12;

struct Range {
  std::uintptr_t begin;
  std::uintptr_t size;
};

/// The words that each warp has met lately. One that is forgotten counts again.
struct Met {
  std::uint64_t word = 0;
  std::uint64_t block = 0;
};

std::vector<Range> device_memory;
std::array<std::array<Met, kWordsPerWarp>, kThreads / 32> met;
std::uint64_t blocks_started = 0;
std::int64_t launches = 0;
std::int64_t bytes_moved = 0;
bool is_thinning = false;

}  // namespace

unsigned current_share = 0;

void count_launch() { ++launches; }

unsigned stride_for(unsigned blocks, bool runs_all) {
  if (!is_thinning) return 1;
  // Where every block must run, each does much the same.
  return runs_all ? blocks : (blocks + kBlocksOfASample - 1) / kBlocksOfASample;
}

void start_block(unsigned share) {
  current_share = device_memory.empty() ? 0 : share;
  ++blocks_started;
}

void count_words(std::uintptr_t address, std::size_t bytes, bool is_store) {
  const auto holds = [&](const Range& range) { return address - range.begin < range.size; };
  if (std::ranges::none_of(device_memory, holds)) return;
  for (std::uintptr_t at = address / 4; at * 4 < address + bytes; ++at) {
    const std::uint64_t word = 2 * at + (is_store ? 1 : 0);
    Met& slot = met[threadIdx.x / 32][(word * 0x9e3779b97f4a7c15U >> 40) % kWordsPerWarp];
    if (slot.word != word || slot.block != blocks_started) bytes_moved += 4L * current_share;
    slot = {word, blocks_started};
  }
}

// For the Python tests, through ctypes.
#pragma GCC visibility push(default)
extern "C" {

void meter_watch(std::uintptr_t address, std::uintptr_t bytes) {
  device_memory.push_back({address, bytes});
}

void meter_unwatch() { device_memory.clear(); }

/// While it is on, only a sample of a large grid's blocks runs, so that floats come out wrong.
void meter_thin(bool is_on) { is_thinning = is_on; }

std::int64_t meter_take_launches() { return std::exchange(launches, 0); }
std::int64_t meter_take_bytes() { return std::exchange(bytes_moved, 0); }
}
#pragma GCC visibility pop

}  // namespace edgewise::cuda::meter
