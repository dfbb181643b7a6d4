#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <new>
#include <stdexcept>
#include <string>

#include "runtime/message.h"

#ifdef __linux__
#include <sys/sysinfo.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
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

struct Caches {
  std::int64_t first = 32 << 10;
  std::int64_t second = 512 << 10;
  std::int64_t last = 16 << 20;
};

// The size of the cache that holds data at `level`, or 0.
std::int64_t read_cache_bytes(int level) {
#ifdef __APPLE__
  // The first kind of core is the fast one. An Intel Mac has one kind, under the shorter name.
  for (const char* cores : {"hw.perflevel0.l", "hw.l"}) {
    const std::string name = message(cores, level, level == 1 ? "d" : "", "cachesize");
    std::int64_t bytes = 0;
    std::size_t length = sizeof(bytes);
    if (sysctlbyname(name.c_str(), &bytes, &length, nullptr, 0) == 0) return bytes;
  }
#else
  // sysconf reports the sum over a socket's core complexes; sysfs gives what one core can reach.
  for (int index = 0;; ++index) {
    const std::string folder = message("/sys/devices/system/cpu/cpu0/cache/index", index);
    int its_level = 0;
    if (!(std::ifstream(folder + "/level") >> its_level)) break;
    std::string type;
    std::int64_t kibibytes = 0;
    if (its_level == level && std::ifstream(folder + "/type") >> type && type != "Instruction" &&
        std::ifstream(folder + "/size") >> kibibytes) {
      return kibibytes << 10;
    }
  }
#endif
  return 0;
}

// Virtual machines can report nonsense, so a size is believed only within the range of real ones.
Caches read_caches() {
  Caches found;
  const std::int64_t first = read_cache_bytes(1);
  const std::int64_t second = read_cache_bytes(2);
  const std::int64_t last = std::max(second, read_cache_bytes(3));
  if (first >= 16 << 10 && first <= 256 << 10) found.first = first;
  // A larger second level is shared by a cluster of cores.
  if (second >= 256 << 10) found.second = std::min<std::int64_t>(second, 4 << 20);
  if (last >= 4 << 20) found.last = last;
  return found;
}

const Caches& caches() {
  static const Caches found = read_caches();
  return found;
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

std::int64_t first_level_cache_bytes() { return caches().first; }

std::int64_t second_level_cache_bytes() { return caches().second; }

std::int64_t last_level_cache_bytes() { return caches().last; }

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
