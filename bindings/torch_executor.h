// Runs the core on torch's own threads, without linking to torch.
#pragma once

#include <nanobind/nanobind.h>

#include "edgewise/executor.h"

namespace edgewise::bindings {

/// Looks in the already loaded `library` for a way into torch's pool, and returns the way's name.
/// `thread_count` is called for each op. `preference` skips the better ways, to test the others.
const char* borrow_torch_threads(const char* library,
                                 const nanobind::typed<nanobind::callable, int()>& thread_count,
                                 const char* preference);

/// The executor of one call. It reads torch's thread count, then releases the GIL while it lives.
class TorchExecutor final : public Executor {
 public:
  /// For reading tensors that another Python thread might move meanwhile, as a queue's does.
  struct KeepingGil {};

  TorchExecutor();
  explicit TorchExecutor(KeepingGil);
  ~TorchExecutor() override;

  int concurrency() const override { return threads_; }
  void run(int threads, Worker worker, void* context) override;

 private:
  int threads_;
  PyThreadState* released_ = nullptr;
};

}  // namespace edgewise::bindings
