#include "graph/occurrences.h"

#include "edgewise/sort.h"

namespace edgewise {

Occurrences::Occurrences(Indices index, Executor& executor)
    : values_(index.size()), offsets_(index.size() + 1), positions_(index.size()) {
  std::int64_t* values = values_.data();
  std::int64_t* offsets = offsets_.data();
  index_sort(index, values, positions_.data(), executor);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < index.size(); ++i) {
    if (i == 0 || values[i] != values[count - 1]) {
      values[count] = values[i];
      offsets[count++] = i;
    }
  }
  offsets[count] = index.size();
  count_ = count;
}

}  // namespace edgewise
