#include "edgewise/skip_gram.h"
#include "new_tensors.h"

namespace edgewise::bindings {

void bind_embeddings(nb::module_& module) {
  module.def("distinct_values",
             with_tensors(+[](const Tensor& index, std::int64_t bound, const Tensor& places) {
               std::int64_t* out = index_output(places, index.size());
               return new_tensors<1>([&](const auto& values, Executor& executor) {
                 distinct_values(indices(index), bound, values[0], out, executor);
               });
             }),
             "index"_a, "bound"_a, "places"_a);

  module.def("walk_scores",
             with_tensors(+[](const Tensor& table, const Tensor& walks, const Tensor& scores) {
               TorchExecutor executor;
               walk_scores(input(table), indices(walks), output(scores), executor);
             }),
             "table"_a, "walks"_a, "scores"_a);

  module.def("walk_scores_backward",
             with_tensors(+[](const Tensor& grad, const Tensor& table, const Tensor& walks,
                              const Tensor& grad_table) {
               TorchExecutor executor;
               walk_scores_backward(input(grad), input(table), indices(walks), output(grad_table),
                                    executor);
             }),
             "grad"_a, "table"_a, "walks"_a, "grad_table"_a);
}

}  // namespace edgewise::bindings
