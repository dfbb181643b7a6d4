// A second pool would fight torch's spinning threads for the cores, so ours is the last resort.
#include "torch_executor.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <string_view>

namespace edgewise::bindings {
namespace {

using TorchRange = void (*)(std::int64_t, std::int64_t, void*);
using TorchParallelFor = std::int32_t (*)(std::int64_t, std::int64_t, std::int64_t, TorchRange,
                                          void*);
using OpenMpParallel = void (*)(void (*)(void*), void*, unsigned, unsigned);

TorchParallelFor torch_parallel_for = nullptr;  // torch's stable C interface, since 2.10
OpenMpParallel openmp_parallel = nullptr;       // GNU's entry point, which LLVM and Intel have too
int (*openmp_thread_number)() = nullptr;
nanobind::handle get_thread_count;

struct Call {
  Executor::Worker worker;
  void* context;

  void operator()(int thread) const { worker(context, thread); }
};

ThreadPool& own_pool() {
  constexpr int kMaxThreads = 1024;  // They start only when asked for.
  // Never destroyed: a daemon thread may still be using it when the interpreter exits.
  static auto* const pool = new ThreadPool(kMaxThreads);
  return *pool;
}

}  // namespace

const char* borrow_torch_threads(const char* library,
                                 const nanobind::typed<nanobind::callable, int()>& thread_count,
                                 const char* preference) {
  get_thread_count = thread_count.inc_ref();
  torch_parallel_for = nullptr;
  openmp_parallel = nullptr;
  const std::string_view wanted = preference;
  void* torch = wanted == "own" ? nullptr : dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (torch == nullptr) return "own";
  if (wanted != "openmp") {
    torch_parallel_for = reinterpret_cast<TorchParallelFor>(dlsym(torch, "torch_parallel_for"));
    if (torch_parallel_for != nullptr) return "torch";
  }
  openmp_thread_number = reinterpret_cast<int (*)()>(dlsym(torch, "omp_get_thread_num"));
  if (openmp_thread_number == nullptr) return "own";
  openmp_parallel = reinterpret_cast<OpenMpParallel>(dlsym(torch, "GOMP_parallel"));
  return openmp_parallel != nullptr ? "openmp" : "own";
}

TorchExecutor::TorchExecutor(KeepingGil)
    : threads_(get_thread_count ? nanobind::cast<int>(get_thread_count()) : 1) {}

TorchExecutor::TorchExecutor() : TorchExecutor(KeepingGil()) { released_ = PyEval_SaveThread(); }

TorchExecutor::~TorchExecutor() {
  if (released_ == nullptr) return;
  try {
    PyEval_RestoreThread(released_);
  } catch (...) {
    // An exiting interpreter unwinds a daemon thread that asks for the GIL, which would abort here.
    while (true) pause();
  }
}

void TorchExecutor::run(int threads, Worker worker, void* context) {
  Call call = {worker, context};
  if (torch_parallel_for != nullptr) {
    const TorchRange enter = [](std::int64_t thread, std::int64_t, void* erased) {
      (*static_cast<Call*>(erased))(static_cast<int>(thread));
    };
    if (torch_parallel_for(0, threads, 1, enter, &call) != 0) call(0);
  } else if (openmp_parallel != nullptr) {
    const auto enter = [](void* erased) { (*static_cast<Call*>(erased))(openmp_thread_number()); };
    // The whole team, as torch asks for: GNU's runtime rebuilds it whenever its size changes.
    openmp_parallel(enter, &call, threads_, 0);
  } else {
    own_pool().run(threads, worker, context);
  }
}

}  // namespace edgewise::bindings
