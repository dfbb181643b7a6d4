#include "edgewise/blocks.h"

#include <nanobind/stl/pair.h>

#include <utility>

#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

Loops loops_of(bool replaces_loops) { return replaces_loops ? Loops::replaced : Loops::kept; }

std::span<std::uint8_t> marks_of(const Tensor& marks) {
  require<TypeError>(marks.dtype() == nb::dtype<std::uint8_t>() && !marks.is_copy(),
                     "block: the marks must be contiguous bytes");
  return {static_cast<std::uint8_t*>(marks.data()), static_cast<std::size_t>(marks.size())};
}

}  // namespace

void bind_blocks(nb::module_& module) {
  module.def(
      "count_receivers",
      [](const Graph& graph, bool reverse) {
        TorchExecutor executor;
        return count_receivers(oriented(graph, reverse), executor);
      },
      "plan"_a, "reverse"_a);

  module.def("mark_nodes", with_tensors(+[](const Tensor& ids, const Tensor& marks) {
               return mark_nodes(indices(ids), marks_of(marks));
             }),
             "ids"_a, "marks"_a);

  module.def("mark_sources",
             with_tensors(+[](const Graph& graph, bool reverse, std::int64_t count,
                              const OptionalTensor& ids, bool replaces_loops, const Tensor& marks) {
               TorchExecutor executor;
               mark_sources(oriented(graph, reverse), {count, span_of<std::int64_t>(ids)},
                            loops_of(replaces_loops), marks_of(marks), executor);
             }),
             "plan"_a, "reverse"_a, "count"_a, "ids"_a, "replaces_loops"_a, "marks"_a);

  module.def(
      "block_of",
      with_tensors(+[](const Graph& graph, bool reverse, std::int64_t num_sources,
                       const OptionalTensor& sources, std::int64_t num_targets,
                       const OptionalTensor& targets, bool replaces_loops, bool numbers_edges) {
        std::optional<Graph> block;
        TensorList ids = new_tensors<1>([&](const auto& results, Executor& executor) {
          block = block_of(oriented(graph, reverse), {num_sources, span_of<std::int64_t>(sources)},
                           {num_targets, span_of<std::int64_t>(targets)}, loops_of(replaces_loops),
                           numbers_edges ? std::optional(results[0]) : std::nullopt, executor);
        });
        return std::pair(std::move(block).value(), std::move(ids));
      }),
      "plan"_a, "reverse"_a, "num_sources"_a, "sources"_a, "num_targets"_a, "targets"_a,
      "replaces_loops"_a, "numbers_edges"_a);
}

}  // namespace edgewise::bindings
