#include "runtime/parallel.h"

#include <pthread.h>

#include <atomic>
#include <exception>
#include <span>
#include <vector>

#include "runtime/memory.h"

namespace edgewise {
namespace {

std::atomic<bool> forked{false};
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

struct alignas(kCacheLine) Share {
  std::atomic<std::int64_t> next;
  std::int64_t end;
};

struct Job {
  std::span<Share> shares;
  std::int64_t grain;
  RangeFunction function;
  const void* body;
  std::atomic<bool> failed{false};
  std::exception_ptr error = nullptr;
};

// Claims shrink as a share runs out: long runs keep streams going, short ones even out the end.
void drain(Job& job, Share& share) {
  std::int64_t begin = share.next.load();
  while (begin < share.end && !job.failed) {
    const std::int64_t end =
        std::min(share.end, begin + std::max(job.grain, (share.end - begin) / 3));
    if (!share.next.compare_exchange_weak(begin, end)) continue;
    try {
      job.function(job.body, begin, end);
    } catch (...) {
      if (!job.failed.exchange(true)) job.error = std::current_exception();
    }
    begin = share.next.load();
  }
}

void work(void* context, int thread) {
  Job& job = *static_cast<Job*>(context);
  for (std::size_t i = 0; i < job.shares.size(); ++i) {
    drain(job, job.shares[(thread + i) % job.shares.size()]);
  }
}

}  // namespace

bool in_forked_child() { return forked; }

void run_ranges(Executor& executor, std::int64_t count, std::int64_t grain, RangeFunction function,
                const void* body) {
  if (count <= 0) return;
  const std::int64_t grains = count / grain;
  const int threads =
      grains < 2 || forked
          ? 1
          : static_cast<int>(std::min<std::int64_t>(grains, executor.concurrency()));
  if (threads <= 1) {
    function(body, 0, count);
    return;
  }
  std::vector<Share> shares(threads);
  for (int i = 0; i < threads; ++i) {
    shares[i].next.store(count * i / threads, std::memory_order_relaxed);
    shares[i].end = count * (i + 1) / threads;
  }
  Job job{shares, grain, function, body};
  executor.run(threads, work, &job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace edgewise
