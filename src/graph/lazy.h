#pragma once

#include <atomic>
#include <memory>

namespace edgewise {

/// A value built on first use. Threads that race each build one and keep the first: a lock could be
/// left held by a fork.
template <typename T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  ~Lazy() { delete value_.load(); }

  /// Null until it is built.
  const T* peek() const { return value_; }

  template <typename Build>
  const T& get(const Build& build) {
    if (const T* ready = value_) return *ready;
    auto built = std::make_unique<const T>(build());
    const T* first = nullptr;
    return value_.compare_exchange_strong(first, built.get()) ? *built.release() : *first;
  }

 private:
  std::atomic<const T*> value_{nullptr};
};

}  // namespace edgewise
