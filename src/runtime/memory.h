// Working memory. Fresh pages cost more than most kernels, so nothing here touches them.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>
#include <vector>

namespace edgewise {

constexpr std::int64_t kCacheLine = 64;

/// Throws std::bad_alloc, naming `op` and the size, if the machine cannot hold that many bytes.
/// A double, because the product that gave the size may not fit an integer.
void require_memory(std::string_view op, double bytes);

/// Asks for huge pages under a large range that has not been written yet.
void advise_huge_pages(void* data, std::int64_t bytes);

/// The sizes of the data caches that one core can reach, or typical ones where the system does not
/// say. They may steer the order of work, but never a result.
std::int64_t first_level_cache_bytes();
std::int64_t second_level_cache_bytes();
std::int64_t last_level_cache_bytes();

/// Uninitialised bytes, aligned to a cache line.
class Storage {
 public:
  Storage() = default;
  Storage(std::int64_t count, std::int64_t item_bytes);

  char* data() const { return data_; }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  std::unique_ptr<void, Free> block_;
  char* data_ = nullptr;
};

/// Uninitialised elements.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::int64_t size) : storage_(size, sizeof(T)), size_(size) {}

  std::int64_t size() const { return size_; }
  T* data() const { return reinterpret_cast<T*>(storage_.data()); }
  T& operator[](std::int64_t position) const { return data()[position]; }

 private:
  Storage storage_;
  std::int64_t size_ = 0;
};

template <typename T>
struct LineAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)

  LineAllocator() = default;
  template <typename Other>
  explicit LineAllocator(const LineAllocator<Other>&) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{kCacheLine}));
  }
  void deallocate(T* data, std::size_t) { ::operator delete(data, std::align_val_t{kCacheLine}); }
  bool operator==(const LineAllocator&) const = default;
};

/// Small scratch memory, aligned so that no vector straddles two cache lines.
template <typename T>
using AlignedVector = std::vector<T, LineAllocator<T>>;

}  // namespace edgewise
