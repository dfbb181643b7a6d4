// Where ops get their threads. No result depends on the executor or on its thread count.
#pragma once

#include <memory>

namespace edgewise {

class Executor {
 public:
  /// Does not throw, and returns when no work is left to claim. `thread` picks the share that it
  /// starts on; a thread that gets the same number each time finds its data still in its cache.
  using Worker = void (*)(void* context, int thread);

  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// The most threads worth asking for.
  virtual int concurrency() const = 0;

  /// Calls `worker` at least once, on up to `threads` threads, and waits for every call.
  virtual void run(int threads, Worker worker, void* context) = 0;
};

/// Threads that sleep between jobs. The calling thread works too, and works alone when the pool is
/// busy with another caller's job or the process has forked.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool() override;

  int concurrency() const override;
  void run(int threads, Worker worker, void* context) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A process-wide pool with one thread per core.
Executor& default_executor();

}  // namespace edgewise
