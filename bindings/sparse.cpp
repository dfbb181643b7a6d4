#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

TensorList sorted(const Tensor& rows, const Tensor& columns, std::int64_t num_rows,
                  std::int64_t num_columns, const OptionalTensor& payload, bool merges,
                  bool is_wide) {
  return new_tensors<4>([&](const auto& out, Executor& executor) {
    sort_entries({indices(rows), indices(columns), num_rows, num_columns}, indices(payload),
                 is_wide ? IndexWidth::wide : IndexWidth::narrowest, {out[0], out[1]}, out[2],
                 merges ? &out[3] : nullptr, executor);
  });
}

TensorList symmetric(const Tensor& rows, const Tensor& columns, std::int64_t size,
                     std::string_view mirroring, const OptionalTensor& mask,
                     const OptionalTensor& payload) {
  return new_tensors<4>([&](const auto& out, Executor& executor) {
    symmetrize({indices(rows), indices(columns), size, size},
               parse<Mirroring, 2>(mirroring, {"matrix", "graph"}), span_of<bool>(mask),
               indices(payload), {out[0], out[1]}, out[2], out[3], executor);
  });
}

TensorList transposed(const PatternArgument& pattern, const OptionalTensor& payload) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    transpose(*pattern, indices(payload), {out[0], out[1]}, out[2], executor);
  });
}

TensorList expanded(const PatternArgument& pattern, bool with_columns) {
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
nb::typed<nb::list, OptionalTensor> compressed(const Tensor& index, std::int64_t size) {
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

TensorList chosen(const PatternArgument& pattern, const OptionalTensor& rows,
                  const OptionalTensor& columns, bool sorts) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    submatrix(*pattern, indices(rows), indices(columns), sorts, {out[0], out[1]}, out[2], executor);
  });
}

TensorList masked(const PatternArgument& pattern, const Tensor& mask) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    select_entries(*pattern, span_of<bool>(mask), {out[0], out[1]}, out[2], executor);
  });
}

TensorList diagonal(const PatternArgument& pattern, std::int64_t offset) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    find_diagonal(*pattern, offset, out[0].allocate(pattern->num_rows()), executor);
  });
}

TensorList united(const PatternArgument& a, const PatternArgument& b) {
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    std::int64_t* places = out[2].allocate(a->size() + b->size());
    unite(*a, *b, {out[0], out[1]}, places, places + a->size(), executor);
  });
}

TensorList shared(const PatternArgument& a, const PatternArgument& b) {
  return new_tensors<2>(
      [&](const auto& out, Executor& executor) { intersect(*a, *b, out[0], out[1], executor); });
}

TensorList product(const PatternArgument& a, const PatternArgument& b,
                   const OptionalTensor& a_values, const OptionalTensor& b_values) {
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

TensorList paired(const Tensor& sources, const Tensor& targets, std::int64_t num_sources,
                  std::int64_t num_targets, const Tensor& relations, std::int64_t num_relations) {
  return new_tensors<4>([&](const auto& out, Executor& executor) {
    pair_relations(indices(sources), indices(targets), {num_sources, num_targets},
                   indices(relations), num_relations, {out[0], out[1], out[2], out[3]}, executor);
  });
}

}  // namespace

void bind_sparse(nb::module_& module) {
  module.def("sort_entries", with_tensors(sorted), "rows"_a, "columns"_a, "num_rows"_a,
             "num_columns"_a, "payload"_a, "merges"_a, "is_wide"_a,
             "The last result is None unless it merges.");
  module.def("symmetrize", with_tensors(symmetric), "rows"_a, "columns"_a, "size"_a, "mirroring"_a,
             "mask"_a, "payload"_a);
  module.def("transpose", with_tensors(transposed), "pattern"_a, "payload"_a);
  module.def("expand_pattern", with_tensors(expanded), "pattern"_a, "with_columns"_a);
  module.def("expand_into", with_tensors(expand_into), "ptr"_a, "rows"_a);
  module.def("check_pattern", with_tensors(is_sorted), "pattern"_a, "strictly"_a);
  module.def("compress", with_tensors(compressed), "index"_a, "size"_a);
  module.def("is_ascending", with_tensors(ascends),
             nb::sig("def is_ascending(index: torch.Tensor, /) -> bool"));
  module.def("submatrix", with_tensors(chosen), "pattern"_a, "rows"_a, "columns"_a, "sorts"_a);
  module.def("select_entries", with_tensors(masked), "pattern"_a, "mask"_a);
  module.def("find_diagonal", with_tensors(diagonal), "pattern"_a, "offset"_a);
  module.def("unite", with_tensors(united), "a"_a, "b"_a);
  module.def("intersect", with_tensors(shared), "a"_a, "b"_a);
  module.def("multiply", with_tensors(product), "a"_a, "b"_a, "a_values"_a, "b_values"_a,
             "The values are None unless both matrices have them.");
  module.def("product_values", with_tensors(revalued), "a"_a, "b"_a, "offsets"_a, "a_values"_a,
             "b_values"_a, "grad"_a, "out"_a);
  module.def("pair_relations", with_tensors(paired), "sources"_a, "targets"_a, "num_sources"_a,
             "num_targets"_a, "relations"_a, "num_relations"_a);
}

}  // namespace edgewise::bindings
