// Each waiting thread of a block is a fiber. Fibers switch by _longjmp, which unlike swapcontext
// makes no system call, and which a fortified build would refuse.
#undef _FORTIFY_SOURCE
#include <setjmp.h>
#include <ucontext.h>

#include <array>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include "kernels/cuda/platform.h"
#include "meter.h"

namespace edgewise::cuda {
namespace {

constexpr unsigned kWarp = 32;

struct Fiber {
  jmp_buf resumption = {};
  std::vector<char> stack = std::vector<char>(1 << 15);
};

struct Warp {
  std::vector<Fiber*> waiting;
  // Two sets, since a thread may start the next shuffle before another has read this one.
  std::array<std::array<std::uint64_t, kWarp>, 2> offers = {};
  unsigned shuffles = 0;
};

struct Block {
  const std::function<void()>* kernel = nullptr;
  std::vector<unsigned> unstarted;
  std::vector<Warp> warps;
  std::vector<Fiber*> at_barrier;
  std::vector<Fiber*> ready;
  std::size_t unfinished = 0;
  std::size_t fibers_used = 0;
  unsigned arrivals = 0;  // at barriers
  std::array<int, 2> votes = {};
  Fiber* current = nullptr;
};

Block block;
std::vector<std::unique_ptr<Fiber>> fibers;
jmp_buf scheduler;
bool is_refused = false;

void leave(jmp_buf& place);

[[noreturn]] void run_threads() {
  while (true) {
    while (!block.unstarted.empty()) {
      threadIdx.x = block.unstarted.back();
      block.unstarted.pop_back();
      (*block.kernel)();
      --block.unfinished;
    }
    leave(block.current->resumption);
  }
}

void start_fiber(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
  makecontext(&context, run_threads, 0);
  setcontext(&context);
}

/// For a fiber that can run, or else the scheduler. It returns when `place` is jumped to.
void leave(jmp_buf& place) {
  if (_setjmp(place) != 0) return;
  if (!block.ready.empty()) {
    block.current = block.ready.back();
    block.ready.pop_back();
  } else if (block.unstarted.empty()) {
    _longjmp(scheduler, 1);
  } else {
    const bool is_new = block.fibers_used == fibers.size();
    if (is_new) fibers.push_back(std::make_unique<Fiber>());
    block.current = fibers[block.fibers_used++].get();
    if (is_new) start_fiber(*block.current);
  }
  _longjmp(block.current->resumption, 1);
}

void wait_among(std::vector<Fiber*>& waiting, std::size_t count) {
  if (waiting.size() + 1 == count) {
    block.ready.insert(block.ready.end(), waiting.begin(), waiting.end());
    waiting.clear();
    return;
  }
  const Position self = threadIdx;
  waiting.push_back(block.current);
  leave(block.current->resumption);
  threadIdx = self;
}

void run_block() {
  leave(scheduler);
  if (block.unfinished == 0) return;
  fibers.clear();
  throw std::logic_error("some threads wait at a barrier or shuffle that others never reach");
}

std::vector<unsigned> shuffled(unsigned count) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  static std::mt19937 random(1);
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  return order;
}

/// Every `stride`th block is metered for as many. The others are left out, unless `runs_all`.
void run_blocks(unsigned blocks, unsigned threads, bool runs_all,
                const std::function<void()>& kernel) {
  const unsigned stride = meter::stride_for(blocks, runs_all);
  for (const unsigned number : shuffled(blocks)) {
    const bool is_metered = number % stride == 0;
    if (!is_metered && !runs_all) continue;
    blockIdx.x = number;
    block = {&kernel, {}, std::vector<Warp>(threads / kWarp), {}, {}, threads};
    for (const unsigned warp : shuffled(threads / kWarp)) {
      for (unsigned lane = 0; lane < kWarp; ++lane) block.unstarted.push_back(warp * kWarp + lane);
    }
    meter::start_block(is_metered ? std::min(stride, blocks - number) : 0);
    run_block();
  }
  meter::start_block(0);
  if (std::exchange(is_refused, false)) throw std::out_of_range("the device refused an index");
}

}  // namespace

void emulator::run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
  meter::count_launch();
  run_blocks(blocks, threads, false, kernel);
}

void emulator::run_phases(unsigned blocks, const std::function<bool(int)>& body) {
  meter::count_launch();
  for (int phase = 0;; ++phase) {
    unsigned going_on = 0;
    run_blocks(blocks, kThreads, true, [&] {
      if (body(phase)) ++going_on;
    });
    if (going_on == 0) return;
    if (going_on != blocks * kThreads) throw std::logic_error("some threads leave a phase early");
  }
}

const std::array<std::uint64_t, kWarp>& emulator::exchange(std::uint64_t bits) {
  Warp& warp = block.warps[threadIdx.x / kWarp];
  auto& offers = warp.offers[warp.shuffles / kWarp % 2];
  offers[threadIdx.x % kWarp] = bits;
  ++warp.shuffles;
  wait_among(warp.waiting, kWarp);
  return offers;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
int __syncthreads_or(int predicate) {
  const std::size_t threads = block.warps.size() * kWarp;
  int& vote = block.votes[block.arrivals / threads % 2];
  if (block.arrivals++ % threads == 0) vote = 0;
  vote |= predicate != 0 ? 1 : 0;
  wait_among(block.at_barrier, threads);
  return vote;
}

unsigned __match_any_sync(unsigned /*whole_warp*/, int value) {
  const auto& offers = emulator::exchange(value);
  unsigned peers = 0;
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    peers |= (offers[lane] == offers[threadIdx.x % kWarp] ? 1U : 0U) << lane;
  }
  return peers;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

void refuse_index() { is_refused = true; }

}  // namespace edgewise::cuda
