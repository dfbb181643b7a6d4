// Ops whose results torch allocates once their sizes are known.
#pragma once

#include <nanobind/stl/tuple.h>

#include <array>

#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {

using TensorList = nb::typed<nb::list, Tensor>;

/// allocate(count, item_bytes) must return a new CPU tensor of integers.
void connect_allocator(const nb::typed<nb::callable, Tensor(std::int64_t, std::int64_t)>& allocate);

/// A result that lands in `tensor`. It takes the GIL for that moment.
Result result_in(nb::object& tensor);

/// Calls run(results, executor) without the GIL. Returns the tensors, with None for any left out.
template <std::size_t Count, typename Run>
TensorList new_tensors(const Run& run) {
  std::array<nb::object, Count> tensors;
  [&]<std::size_t... Slots>(std::index_sequence<Slots...>) {
    const std::array<Result, Count> results = {result_in(tensors[Slots])...};
    TorchExecutor executor;
    run(results, executor);
  }(std::make_index_sequence<Count>());
  TensorList list;
  for (const nb::object& tensor : tensors) list.append(tensor.is_valid() ? tensor : nb::none());
  return list;
}

/// A Python tuple of offsets, columns and the number of columns.
using PatternHandle = nb::typed<nb::handle, std::tuple<Tensor, Tensor, std::int64_t>>;

class PatternArgument {
 public:
  explicit PatternArgument(nb::handle tuple)
      : offsets_(tuple[0]),
        columns_(tuple[1]),
        pattern_{span_of<std::int64_t>(offsets_), indices(columns_),
                 nb::cast<std::int64_t>(tuple[2])} {
    require(!pattern_.offsets.empty(), "edgewise: ptr needs at least one entry");
  }

  const Pattern& operator*() const { return pattern_; }
  const Pattern* operator->() const { return &pattern_; }

 private:
  Tensor offsets_;
  Tensor columns_;
  Pattern pattern_;
};

template <>
struct Incoming<const PatternArgument&> {
  using Type = PatternHandle;
  static PatternArgument convert(Type tuple) { return PatternArgument(tuple); }
};

}  // namespace edgewise::bindings
