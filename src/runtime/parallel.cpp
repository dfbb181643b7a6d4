#include "runtime/parallel.h"

#include <pthread.h>

#include <atomic>
#include <exception>

namespace edgewise {
namespace {

std::atomic<bool> forked{false};
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

struct Job {
  std::int64_t count;
  std::int64_t grain;
  int threads;
  RangeFunction function;
  const void* body;
  std::atomic<std::int64_t> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error = nullptr;
};

// Claims shrink as the work runs out: long runs keep streams going, short ones even out the end.
void work(void* context) {
  Job& job = *static_cast<Job*>(context);
  std::int64_t begin = job.next.load();
  while (begin < job.count && !job.failed) {
    const std::int64_t share = (job.count - begin) / (std::int64_t{4} * job.threads);
    const std::int64_t end = std::min(job.count, begin + std::max(job.grain, share));
    if (!job.next.compare_exchange_weak(begin, end)) continue;
    try {
      job.function(job.body, begin, end);
    } catch (...) {
      if (!job.failed.exchange(true)) job.error = std::current_exception();
    }
    begin = job.next.load();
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
  Job job{count, grain, threads, function, body};
  executor.run(threads, work, &job);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace edgewise
