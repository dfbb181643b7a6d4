#include "block_pool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace edgewise::bindings {
namespace {

constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kSmallestPage = 4096;
constexpr std::size_t kKeptOneIn = 5;
// Each block may end up as a mapping of its own, and Linux allows a process 65,530.
constexpr std::size_t kMostSmallBlocks = 16384;
constexpr std::size_t kMallocKeepsBelow = 32 << 20;

// It starts a block, on a page boundary. So the place where it would be, before any pointer with
// the right offset in its page, can be read.
struct alignas(64) Header {
  std::uintptr_t seal;
  std::size_t bytes;
};

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::uintptr_t seal_for(const Header* header) { return address_of(header) ^ 0x9e3779b97f4a7c15; }

std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }

std::size_t resident_bytes() {
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  std::array<char, 64> text = {};  // the pages mapped, then the pages resident
  const bool is_read = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  const char* second = std::find(text.data(), &text.back(), ' ');
  return is_read ? std::strtoull(second, nullptr, 10) * page_bytes() : 0;
}

}  // namespace

void* BlockPool::allocate(std::size_t bytes) {
  if (bytes > PTRDIFF_MAX) return nullptr;
  bytes = round_up(sizeof(Header) + bytes, page_bytes());
  pthread_mutex_lock(&mutex_);
  const bool has_room = blocks_in_use_ < kMostSmallBlocks || bytes >= kMallocKeepsBelow;
  char* start = has_room ? take(bytes) : nullptr;
  if (has_room && start == nullptr) {
    if (grow(bytes)) start = take(bytes);
    release_beyond(start != nullptr ? limit() : 0);
  }
  if (start != nullptr) ++blocks_in_use_;
  pthread_mutex_unlock(&mutex_);
  if (start == nullptr) return nullptr;
  auto* header = reinterpret_cast<Header*>(start);
  *header = {seal_for(header), bytes};
  return header + 1;
}

bool BlockPool::free(void* data) {
  if (address_of(data) % kSmallestPage != sizeof(Header)) return false;
  Header* header = static_cast<Header*>(data) - 1;
  if (header->seal != seal_for(header)) return false;
  header->seal = 0;
  pthread_mutex_lock(&mutex_);
  --blocks_in_use_;
  show_to_malloc(header->bytes);
  keep({reinterpret_cast<char*>(header), header->bytes});
  release_beyond(limit());
  pthread_mutex_unlock(&mutex_);
  return true;
}

void BlockPool::before_fork() {
  pthread_mutex_lock(&mutex_);
  release_beyond(0);
}

void BlockPool::after_fork() { pthread_mutex_unlock(&mutex_); }

// From the end of the smallest extent that fits, since the next mapping will lie before its start.
char* BlockPool::take(std::size_t bytes) {
  std::size_t best = count_;
  for (std::size_t index = 0; index < count_; ++index) {
    const std::size_t room = kept_[index].bytes;
    if (room >= bytes && (best == count_ || room <= kept_[best].bytes)) best = index;
  }
  if (best == count_) return nullptr;
  kept_[best].bytes -= bytes;
  kept_bytes_ -= bytes;
  char* start = kept_[best].end();
  if (kept_[best].bytes == 0) forget(best);
  return start;
}

bool BlockPool::grow(std::size_t bytes) {
  bytes = round_up(bytes, kHugePage);
  const std::size_t slack = kHugePage - page_bytes();
  void* mapped =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return false;
  const std::size_t tail = (address_of(mapped) + slack) % kHugePage;
  const Extent extent = {static_cast<char*>(mapped) + slack - tail, bytes};
  if (tail < slack) munmap(mapped, slack - tail);
  if (tail > 0) munmap(extent.end(), tail);
  madvise(extent.start, bytes, MADV_HUGEPAGE);
  keep(extent);
  return true;
}

void BlockPool::keep(Extent extent) {
  kept_bytes_ += extent.bytes;
  for (std::size_t index = count_; index-- > 0;) {
    const Extent other = kept_[index];
    if (other.end() != extent.start && extent.end() != other.start) continue;
    extent = {std::min(extent.start, other.start), extent.bytes + other.bytes};
    forget(index);
  }
  if (count_ == kept_.size()) release_beyond(kept_bytes_ - kept_[0].bytes);
  kept_[count_++] = extent;
}

void BlockPool::forget(std::size_t index) {
  std::copy(kept_.begin() + index + 1, kept_.begin() + count_, kept_.begin() + index);
  --count_;
}

void BlockPool::release_beyond(std::size_t limit) {
  while (kept_bytes_ > limit) {
    Extent& oldest = kept_[0];
    // Up to the boundary of a huge page, which would otherwise be split.
    const std::uintptr_t start = address_of(oldest.start);
    const std::size_t bytes =
        std::min(oldest.bytes, round_up(start + kept_bytes_ - limit, kHugePage) - start);
    munmap(oldest.start, bytes);
    oldest = {oldest.start + bytes, oldest.bytes - bytes};
    kept_bytes_ -= bytes;
    if (oldest.bytes == 0) forget(0);
  }
}

std::size_t BlockPool::limit() {
  if (kept_bytes_ > most_needed_ / kKeptOneIn) {
    most_needed_ = std::max(most_needed_ + kept_bytes_, resident_bytes()) - kept_bytes_;
  }
  return most_needed_ / kKeptOneIn;
}

// glibc keeps a spare heap of twice the largest block that it has seen freed. Left in the dark, it
// would return the small tensors to the system at every step.
void BlockPool::show_to_malloc(std::size_t bytes) {
  if (bytes <= largest_shown_ || bytes >= kMallocKeepsBelow) return;
  largest_shown_ = bytes;
  void* volatile block = std::malloc(bytes);
  std::free(block);
}

}  // namespace edgewise::bindings
