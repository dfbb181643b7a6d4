// Large blocks of memory, mapped in huge pages and kept for a while once freed.
//
// malloc returns each large block to the system, so a training loop faults its tensors back in at
// every step. Told to keep them, it lets small objects settle between them, and the heap grows
// without end. Here nothing small lies between blocks, so neighbours merge, and what is kept is at
// most a fifth of the most memory that the process has needed.
//
// It is loaded before torch, and so uses nothing of the C++ library that would need linking: the
// system's copy may be older than the one that torch brings.
#pragma once

#include <pthread.h>

#include <array>
#include <cstddef>

namespace edgewise::bindings {

class BlockPool {
 public:
  // Aligned to a cache line. Null if the system refuses, or malloc would serve better.
  void* allocate(std::size_t bytes);
  // False, and nothing is done, if `data` came from another allocator.
  bool free(void* data);

  // A child would share the kept pages, and both processes would copy them on their next use.
  void before_fork();
  void after_fork();

 private:
  struct Extent {
    char* start = nullptr;
    std::size_t bytes = 0;

    char* end() const { return start + bytes; }
  };

  char* take(std::size_t bytes);
  bool grow(std::size_t bytes);
  void keep(Extent extent);
  void forget(std::size_t index);
  void release_beyond(std::size_t limit);
  std::size_t limit();
  void show_to_malloc(std::size_t bytes);

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  std::array<Extent, 128> kept_ = {};  // oldest first
  std::size_t count_ = 0;
  std::size_t kept_bytes_ = 0;
  std::size_t blocks_in_use_ = 0;
  std::size_t largest_shown_ = 0;
  std::size_t most_needed_ = 0;  // the largest resident size seen, less what was kept then
};

}  // namespace edgewise::bindings
