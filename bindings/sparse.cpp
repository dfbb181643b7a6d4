#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

nb::list sorted(const Tensor& rows, const Tensor& columns, std::int64_t num_rows,
                std::int64_t num_columns, const OptionalTensor& payload, bool merges,
                bool is_wide) {
  return new_tensors<4>([&](const auto& out, Executor& executor) {
    sort_entries({indices(rows), indices(columns), num_rows, num_columns}, indices(payload),
                 is_wide ? IndexWidth::wide : IndexWidth::narrowest, {out[0], out[1]}, out[2],
                 merges ? &out[3] : nullptr, executor);
  });
}

nb::list symmetric(const Tensor& rows, const Tensor& columns, std::int64_t size,
                   std::string_view mirroring, const OptionalTensor& mask,
                   const OptionalTensor& payload) {
  return new_tensors<4>([&](const auto& out, Executor& executor) {
    symmetrize({indices(rows), indices(columns), size, size},
               parse<Mirroring, 2>(mirroring, {"matrix", "graph"}), span_of<bool>(mask),
               indices(payload), {out[0], out[1]}, out[2], out[3], executor);
  });
}

nb::list transposed(const PatternArgument& pattern, const OptionalTensor& payload) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    transpose(*pattern, indices(payload), {out[0], out[1]}, out[2], executor);
  });
}

nb::list expanded(const PatternArgument& pattern, bool with_columns) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    std::int64_t* rows = out[0].allocate(pattern->size() * (with_columns ? 2 : 1));
    expand_pattern(*pattern, rows, with_columns ? rows + pattern->size() : nullptr, executor);
  });
}

void expand_into(const Tensor& ptr, const Tensor& rows) {
  require(!rows.is_copy() && indices(rows).is_wide(), "edgewise: rows must be contiguous int64");
  TorchExecutor executor;
  expand_pattern({span_of<std::int64_t>(ptr), indices(rows), 0},
                 static_cast<std::int64_t*>(rows.data()), nullptr, executor);
}

bool is_sorted(const PatternArgument& pattern, bool strictly) {
  TorchExecutor executor;
  return check_pattern(*pattern, strictly, executor);
}

/// The offsets of a sorted index, or None if it is not sorted.
nb::list compressed(const Tensor& index, std::int64_t size) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    const Grouping groups = group_by_key("sparse", indices(index), size, std::nullopt, executor);
    if (groups.items.view().size() == 0)
      std::ranges::copy(groups.offset_span(), out[0].allocate(size + 1));
  });
}

bool ascends(const Tensor& index) {
  TorchExecutor executor;
  return is_ascending(indices(index), executor);
}

nb::list chosen(const PatternArgument& pattern, const OptionalTensor& rows,
                const OptionalTensor& columns, bool sorts) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    submatrix(*pattern, indices(rows), indices(columns), sorts, {out[0], out[1]}, out[2], executor);
  });
}

nb::list masked(const PatternArgument& pattern, const Tensor& mask) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    select_entries(*pattern, span_of<bool>(mask), {out[0], out[1]}, out[2], executor);
  });
}

nb::list diagonal(const PatternArgument& pattern, std::int64_t offset) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    find_diagonal(*pattern, offset, out[0].allocate(pattern->num_rows()), executor);
  });
}

nb::list united(const PatternArgument& a, const PatternArgument& b) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    std::int64_t* places = out[2].allocate(a->size() + b->size());
    unite(*a, *b, {out[0], out[1]}, places, places + a->size(), executor);
  });
}

nb::list shared(const PatternArgument& a, const PatternArgument& b) {
  return new_tensors<2>(
      [&](const auto& out, Executor& executor) { intersect(*a, *b, out[0], out[1], executor); });
}

nb::list product(const PatternArgument& a, const PatternArgument& b, const OptionalTensor& a_values,
                 const OptionalTensor& b_values) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    multiply({*a, input(a_values)}, {*b, input(b_values)}, {out[0], out[1]}, out[2], executor);
  });
}

/// Writes the product's values, or given their gradient, that of a's.
void revalued(const PatternArgument& a, const PatternArgument& b, const Tensor& offsets,
              const OptionalTensor& a_values, const Tensor& b_values, const OptionalTensor& grad,
              const Tensor& out) {
  TorchExecutor executor;
  const SparseMatrix right = {*b, input(b_values)};
  const auto rows = span_of<std::int64_t>(offsets);
  if (grad) return product_gradient(*a, right, rows, input(*grad), output(out), executor);
  product_values({*a, input(a_values)}, right, rows, output(out), executor);
}

nb::list paired(const Tensor& sources, const Tensor& targets, std::int64_t num_sources,
                std::int64_t num_targets, const Tensor& relations, std::int64_t num_relations) {
  return new_tensors<4>([&](const auto& out, Executor& executor) {
    pair_relations(indices(sources), indices(targets), {num_sources, num_targets},
                   indices(relations), num_relations, {out[0], out[1], out[2], out[3]}, executor);
  });
}

}  // namespace

void bind_sparse(nb::module_& module) {
  module.def("sort_entries", with_tensors(sorted));
  module.def("symmetrize", with_tensors(symmetric));
  module.def("transpose", with_tensors(transposed));
  module.def("expand_pattern", with_tensors(expanded));
  module.def("expand_into", with_tensors(expand_into));
  module.def("check_pattern", with_tensors(is_sorted));
  module.def("compress", with_tensors(compressed));
  module.def("is_ascending", with_tensors(ascends));
  module.def("submatrix", with_tensors(chosen));
  module.def("select_entries", with_tensors(masked));
  module.def("find_diagonal", with_tensors(diagonal));
  module.def("unite", with_tensors(united));
  module.def("intersect", with_tensors(shared));
  module.def("multiply", with_tensors(product));
  module.def("product_values", with_tensors(revalued));
  module.def("pair_relations", with_tensors(paired));
}

}  // namespace edgewise::bindings
