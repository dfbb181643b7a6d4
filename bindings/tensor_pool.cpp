// Loaded into the global scope before torch, this library answers torch's calls for CPU memory.
// Large tensors come from a BlockPool, and the rest from torch's own functions. It is not linked to
// torch: under a build that does not look these two names up, nothing calls it.
#include <dlfcn.h>

#include <atomic>

#include "block_pool.h"

namespace {

constexpr std::size_t kPooledFromBytes = 128 << 10;  // where glibc starts to map blocks

constinit edgewise::bindings::BlockPool pool;
std::atomic<void* (*)(std::size_t)> torch_allocate;
std::atomic<void (*)(void*)> torch_free;

// They are in the library that has called, or in one that it needs.
void find_torch_functions(const void* caller) {
  Dl_info place = {};
  dladdr(caller, &place);
  void* library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  torch_free = reinterpret_cast<void (*)(void*)>(dlsym(library, "_ZN3c108free_cpuEPv"));
  torch_allocate = reinterpret_cast<void* (*)(std::size_t)>(dlsym(library, "_ZN3c109alloc_cpuEm"));
}

[[gnu::constructor]] void start() {
  const auto after_fork = [] { pool.after_fork(); };
  pthread_atfork([] { pool.before_fork(); }, after_fork, after_fork);
}

}  // namespace

namespace c10 {

[[gnu::visibility("default")]] void* alloc_cpu(std::size_t bytes) {
  if (torch_allocate == nullptr) find_torch_functions(__builtin_return_address(0));
  void* data = bytes >= kPooledFromBytes ? pool.allocate(bytes) : nullptr;
  return data != nullptr ? data : torch_allocate.load()(bytes);  // torch reports a failure.
}

[[gnu::visibility("default")]] void free_cpu(void* data) {
  if (data == nullptr || pool.free(data)) return;
  if (torch_free == nullptr) find_torch_functions(__builtin_return_address(0));
  torch_free.load()(data);
}

}  // namespace c10
