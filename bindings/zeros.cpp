#include <vector>

#include "edgewise/live_rows.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

/// The number of live edges, and the targets' marks as bytes, which Python can compare and keep.
using LiveTargets = std::optional<std::tuple<std::int64_t, nb::bytes>>;

LiveTargets live_targets(const Graph& plan, bool reverse, const Tensor& grad, double most_share) {
  const Graph graph = oriented(plan, reverse);
  if (!few_edges_seem_live(graph, input(grad), most_share)) return std::nullopt;
  std::vector<std::uint8_t> marks(graph.num_targets());
  const std::int64_t edges = [&] {
    TorchExecutor executor;
    return mark_live_targets(graph, input(grad), marks, executor);
  }();
  return std::tuple(edges, nb::bytes(marks.data(), marks.size()));
}

}  // namespace

void bind_zeros(nb::module_& module) {
  module.def("find_live_rows", with_tensors(+[](const Tensor& grad, double most_share) {
               return new_tensors<1>([&](const auto& results, Executor& executor) {
                 find_live_rows(input(grad), most_share, results[0], executor);
               });
             }),
             "grad"_a, "most_share"_a);

  module.def("live_targets", with_tensors(live_targets), "plan"_a, "reverse"_a, "grad"_a,
             "most_share"_a);

  module.def(
      "edges_into",
      [](const Graph& plan, bool reverse, const nb::bytes& marks) {
        const std::span bytes(static_cast<const std::uint8_t*>(marks.data()), marks.size());
        return new_tensors<2>([&](const auto& results, Executor& executor) {
          edges_into(oriented(plan, reverse), bytes, results[0], results[1], executor);
        });
      },
      "plan"_a, "reverse"_a, "marks"_a);
}

}  // namespace edgewise::bindings
