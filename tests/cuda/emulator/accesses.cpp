// The calls that the compiler adds for ThreadSanitizer, which go to the meter instead.
#include <cstring>

#include "meter.h"

using edgewise::cuda::meter::count_access;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the compilers' names.
#define EDGEWISE_ACCESSES(prefix, bytes)                                                 \
  void prefix##read##bytes(const void* address) { count_access(address, bytes, false); } \
  void prefix##write##bytes(const void* address) { count_access(address, bytes, true); }

extern "C" {

EDGEWISE_ACCESSES(__tsan_, 1)
EDGEWISE_ACCESSES(__tsan_, 2)
EDGEWISE_ACCESSES(__tsan_, 4)
EDGEWISE_ACCESSES(__tsan_, 8)
EDGEWISE_ACCESSES(__tsan_, 16)
EDGEWISE_ACCESSES(__tsan_unaligned_, 2)
EDGEWISE_ACCESSES(__tsan_unaligned_, 4)
EDGEWISE_ACCESSES(__tsan_unaligned_, 8)
EDGEWISE_ACCESSES(__tsan_unaligned_, 16)

void __tsan_read_range(const void* address, std::size_t bytes) {
  count_access(address, bytes, false);
}

void __tsan_write_range(const void* address, std::size_t bytes) {
  count_access(address, bytes, true);
}

void* __tsan_memmove(void* to, const void* from, std::size_t bytes) {
  count_access(from, bytes, false);
  count_access(to, bytes, true);
  return std::memmove(to, from, bytes);
}

void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) {
  return __tsan_memmove(to, from, bytes);
}

void* __tsan_memset(void* to, int value, std::size_t bytes) {
  count_access(to, bytes, true);
  return std::memset(to, value, bytes);
}

void __tsan_init() {}
void __tsan_func_entry(const void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void** /*place*/) {}
void __tsan_vptr_update(void** /*place*/, void* /*table*/) {}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
