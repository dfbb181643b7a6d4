// The distinct values of an index, and where each stands in it. The cost follows the length of the
// index, however large its values are.
#pragma once

#include <cstdint>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "runtime/memory.h"

namespace edgewise {

class Occurrences {
 public:
  Occurrences(Indices index, Executor& executor);

  std::int64_t count() const { return count_; }
  /// Ascending.
  const std::int64_t* values() const { return values_.data(); }
  /// Value k stands at positions()[offsets()[k]] up to positions()[offsets()[k + 1]], which ascend.
  std::span<const std::int64_t> offsets() const {
    return {offsets_.data(), static_cast<std::size_t>(count_ + 1)};
  }
  const std::int64_t* positions() const { return positions_.data(); }

 private:
  Buffer<std::int64_t> values_;
  Buffer<std::int64_t> offsets_;
  Buffer<std::int64_t> positions_;
  std::int64_t count_ = 0;
};

}  // namespace edgewise
