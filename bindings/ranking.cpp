// False links, common neighbours, and the best of many scores.
#include "edgewise/ranking.h"

#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

void false_ends(const PatternArgument& known, const Tensor& rows, std::int64_t begin,
                std::int64_t end, std::uint64_t seed, const Tensor& ends) {
  require(ends.ndim() == 2, "draw_false_ends: the ends must be a matrix");
  const Strangers strangers = {*known, indices(rows), begin, end};
  std::int64_t* out = index_output(ends, rows.size() * ends.shape(1));
  TorchExecutor executor;
  draw_false_ends(strangers, ends.shape(1), seed, out, executor);
}

void common_neighbours(const PatternArgument& of_sources, const PatternArgument& of_targets,
                       const Tensor& sources, const Tensor& targets, const Tensor& counts) {
  require(sources.ndim() == 1 && targets.ndim() == 2 && targets.shape(0) == sources.size(),
          "common_neighbours: the targets must have a row for each source");
  std::int64_t* out = index_output(counts, targets.size());
  TorchExecutor executor;
  count_common_neighbours(*of_sources, *of_targets, indices(sources), indices(targets), out,
                          executor);
}

void ranked_strangers(const PatternArgument& known, const Tensor& rows, std::int64_t begin,
                      std::int64_t end, const Tensor& scores, const Tensor& best_nodes,
                      const Tensor& best_scores) {
  const Output kept = output(best_scores);
  require(kept.dtype == DType::float32 && kept.rows == rows.size(),
          "rank_strangers: the best scores must be float32, with a row for each of the rows");
  const Rankings best = {index_output(best_nodes, kept.size()), static_cast<float*>(kept.data),
                         kept.width};
  TorchExecutor executor;
  rank_strangers({*known, indices(rows), begin, end}, input(scores), best, executor);
}

}  // namespace

void bind_ranking(nb::module_& module) {
  module.def("draw_false_ends", with_tensors(false_ends), "known"_a, "rows"_a, "begin"_a, "end"_a,
             "seed"_a, "ends"_a);
  module.def("count_common_neighbours", with_tensors(common_neighbours), "of_sources"_a,
             "of_targets"_a, "sources"_a, "targets"_a, "counts"_a);
  module.def("rank_strangers", with_tensors(ranked_strangers), "known"_a, "rows"_a, "begin"_a,
             "end"_a, "scores"_a, "best_nodes"_a, "best_scores"_a);
}

}  // namespace edgewise::bindings
