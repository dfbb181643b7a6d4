// A sum of many arrays along a fixed binary tree, which no thread count can change. Whoever brings
// the second child of a node adds the two and carries on, so only a few arrays exist at a time.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/memory.h"

namespace edgewise::combination {

template <typename T>
class PairwiseSum {
 public:
  PairwiseSum(std::int64_t leaves, std::int64_t size) : leaves_(leaves), size_(size) {
    if (leaves == 0) total_ = zeros();
  }

  Buffer<T> zeros() {
    Buffer<T> array;
    if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
      array = std::move(spare_.back());
      spare_.pop_back();
    }
    if (array.data() == nullptr) array = Buffer<T>(size_);
    std::fill_n(array.data(), size_, T{0});
    return array;
  }

  void add(std::int64_t leaf, Buffer<T> array) {
    std::int64_t node = leaf;
    for (std::int64_t nodes = leaves_; nodes > 1; nodes = (nodes + 1) / 2, node /= 2) {
      if ((node ^ 1) == nodes) continue;
      std::unique_lock lock(mutex_);
      auto sibling = waiting_.extract({nodes, node ^ 1});
      if (!sibling) {
        waiting_.emplace(std::pair(nodes, node), std::move(array));
        return;
      }
      lock.unlock();
      std::transform(array.data(), array.data() + size_, sibling.mapped().data(), array.data(),
                     std::plus());
      lock.lock();
      spare_.push_back(std::move(sibling.mapped()));
    }
    total_ = std::move(array);
  }

  /// Once every leaf has been added.
  const T* total() const { return total_.data(); }

 private:
  std::int64_t leaves_;
  std::int64_t size_;
  std::mutex mutex_;
  std::map<std::pair<std::int64_t, std::int64_t>, Buffer<T>> waiting_;  // by level's size and node
  std::vector<Buffer<T>> spare_;
  Buffer<T> total_;
};

}  // namespace edgewise::combination
