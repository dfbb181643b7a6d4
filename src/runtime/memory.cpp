#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <new>
#include <stdexcept>
#include <string>

#include "runtime/message.h"

#ifdef __linux__
#include <sys/sysinfo.h>
#endif

namespace edgewise {
namespace {

constexpr std::int64_t kHugePage = 2 << 20;
constexpr double kGibibyte = 1 << 30;

class AllocationError : public std::bad_alloc {
 public:
  AllocationError(std::string_view op, double bytes)
      : text_(message(op, ": cannot allocate ", bytes / kGibibyte, " GiB of memory")) {}
  const char* what() const noexcept override { return text_.what(); }

 private:
  std::runtime_error text_;  // Unlike a string, it copies without throwing.
};

double machine_bytes() {
#ifdef __linux__
  struct sysinfo info = {};
  if (sysinfo(&info) == 0) {
    return static_cast<double>(info.totalram + info.totalswap) * info.mem_unit;
  }
#endif
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// sysconf reports the sum over a socket's core complexes; sysfs gives what one core can reach.
std::int64_t read_cache_bytes() {
  for (const char* level : {"index3", "index2"}) {
    std::ifstream file(message("/sys/devices/system/cpu/cpu0/cache/", level, "/size"));
    std::int64_t kibibytes = 0;
    if (file >> kibibytes && kibibytes >= 4096) return kibibytes << 10;
  }
  return 16 << 20;
}

}  // namespace

void require_memory(std::string_view op, double bytes) {
  // An overcommitting system would grant the request, then kill the process when it is used.
  if (bytes > kGibibyte && bytes > machine_bytes()) throw AllocationError(op, bytes);
}

void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < 2 * kHugePage) return;
  const auto lead = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(data) % kHugePage);
  madvise(static_cast<char*>(data) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

std::int64_t last_level_cache_bytes() {
  static const std::int64_t bytes = read_cache_bytes();
  return bytes;
}

Storage::Storage(std::int64_t count, std::int64_t item_bytes) {
  const double wanted = static_cast<double>(count) * static_cast<double>(item_bytes);
  require_memory("edgewise", wanted);
  const std::int64_t bytes = count * item_bytes;
  // Aligned by hand: glibc's aligned allocation splits blocks, which defeats their reuse.
  block_.reset(std::malloc(bytes + kCacheLine));
  if (!block_) throw AllocationError("edgewise", wanted);
  data_ = static_cast<char*>(block_.get()) +
          -reinterpret_cast<std::uintptr_t>(block_.get()) % kCacheLine;
  advise_huge_pages(data_, bytes);
}

}  // namespace edgewise
