#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "edgewise/executor.h"
#include "runtime/parallel.h"

namespace edgewise {

struct ThreadPool::State {
  int size = 1;
  pid_t process = getpid();
  std::atomic<bool> busy{false};
  std::vector<std::thread> helpers;

  std::mutex mutex;  // Guards everything below.
  std::condition_variable wake;
  std::condition_variable done;
  Worker worker = nullptr;
  void* context = nullptr;
  int openings = 0;
  int running = 0;
  bool stopping = false;

  void help(int thread) {
    std::unique_lock lock(mutex);
    while (true) {
      wake.wait(lock, [&] { return stopping || openings > 0; });
      if (stopping) return;
      --openings;
      ++running;
      lock.unlock();
      worker(context, thread);
      lock.lock();
      if (--running == 0) done.notify_one();
    }
  }

  void hire(int count) {
    try {
      while (std::ssize(helpers) < count) {
        helpers.emplace_back(&State::help, this, static_cast<int>(helpers.size()) + 1);
      }
    } catch (const std::exception&) {
      return;  // The system has no more threads, so the job runs on those that exist.
    }
  }
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>()) {
  state_->size = std::max(1, threads);
}

ThreadPool::~ThreadPool() {
  if (state_->process != getpid()) {
    // The helpers did not survive the fork, and joining them would hang.
    [[maybe_unused]] const State* abandoned = state_.release();
    return;
  }
  {
    const std::scoped_lock lock(state_->mutex);
    state_->stopping = true;
  }
  state_->wake.notify_all();
  for (std::thread& helper : state_->helpers) helper.join();
}

int ThreadPool::concurrency() const { return state_->size; }

void ThreadPool::run(int threads, Worker worker, void* context) {
  State& state = *state_;
  if (in_forked_child() || state.busy.exchange(true)) {
    worker(context, 0);
    return;
  }
  const int helpers = std::min(threads, state.size) - 1;
  state.hire(helpers);
  std::unique_lock lock(state.mutex);
  state.worker = worker;
  state.context = context;
  state.openings = helpers;
  lock.unlock();
  state.wake.notify_all();
  worker(context, 0);
  lock.lock();
  state.openings = 0;
  state.done.wait(lock, [&] { return state.running == 0; });
  state.busy = false;
}

Executor& default_executor() {
  static ThreadPool pool(static_cast<int>(std::thread::hardware_concurrency()));
  return pool;
}

}  // namespace edgewise
