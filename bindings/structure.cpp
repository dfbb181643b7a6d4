// Selecting edges, pooling and padding nodes, and encodings of a graph.
#include "edgewise/edge_selection.h"
#include "edgewise/encodings.h"
#include "edgewise/pooling.h"
#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

using OptionalSize = std::optional<std::int64_t>;

bool* mask_output(const Tensor& mask, std::int64_t size) {
  require(mask.dtype() == nb::dtype<bool>() && mask.size() == size && !mask.is_copy(),
          "edgewise: expected a contiguous mask of ", size, " elements");
  return static_cast<bool*>(mask.data());
}

/// The edges, flat, and their positions or None. select(sources, targets, out, executor) finds
/// them.
template <typename Select>
TensorList selected_edges(const Tensor& edge_index, bool is_wide, const OptionalTensor& mask,
                          bool with_positions, const Select& select) {
  const std::array<Indices, 2> ends = edge_rows(edge_index);
  bool* marks = mask ? mask_output(*mask, ends[0].size()) : nullptr;
  return new_tensors<2>([&](const auto& out, Executor& executor) {
    select(ends[0], ends[1], KeptEdges{out[0], is_wide, marks, with_positions ? &out[1] : nullptr},
           executor);
  });
}

ChosenNodes chosen_nodes(const Tensor& nodes, OptionalSize num_nodes) {
  if (nodes.dtype() == nb::dtype<bool>()) return {.mask = span_of<bool>(nodes)};
  return {.nodes = indices(nodes), .num_nodes = num_nodes};
}

TensorList select_between(const Tensor& edge_index, const Tensor& nodes, OptionalSize num_nodes,
                          const OptionalTensor& labels, const OptionalTensor& target_nodes,
                          OptionalSize num_targets, bool relabel, bool is_wide,
                          const OptionalTensor& mask, bool with_positions) {
  ChosenNodes chosen = chosen_nodes(nodes, num_nodes);
  chosen.labels = indices(labels);
  const auto others =
      target_nodes ? std::optional(chosen_nodes(*target_nodes, num_targets)) : std::nullopt;
  return selected_edges(edge_index, is_wide, mask, with_positions,
                        [&](Indices from, Indices to, const KeptEdges& out, Executor& executor) {
                          edges_between(from, to, chosen, others, relabel, out, executor);
                        });
}

TensorList select_within_hops(const Tensor& edge_index, const Tensor& seeds, std::int64_t hops,
                              OptionalSize num_nodes, bool is_outward, bool is_directed,
                              bool relabel, const Tensor& mask) {
  const std::array<Indices, 2> ends = edge_rows(edge_index);
  const HopSearch search = {indices(seeds), hops, num_nodes, is_outward, is_directed, relabel};
  bool* marks = mask_output(mask, ends[0].size());
  return new_tensors<3>([&](const auto& out, Executor& executor) {
    edges_within_hops(ends[0], ends[1], search, out[0], out[2], {out[1], ends[0].is_wide(), marks},
                      executor);
  });
}

TensorList select_by_loops(const Tensor& edge_index, std::string_view kept, std::int64_t added,
                           bool is_wide, bool with_positions) {
  const auto which = parse<KeptLoops, 3>(kept, {"none", "only", "all"});
  return selected_edges(edge_index, is_wide, std::nullopt, with_positions,
                        [&](Indices from, Indices to, const KeptEdges& out, Executor& executor) {
                          edges_by_loops(from, to, which, added, out, executor);
                        });
}

TensorList select_at_random(const Tensor& edge_index, double p, bool is_undirected,
                            std::uint64_t seed, const OptionalTensor& mask) {
  return selected_edges(edge_index, indices(edge_index).is_wide(), mask, !mask,
                        [&](Indices from, Indices to, const KeptEdges& out, Executor& executor) {
                          drop_edges(from, to, p, is_undirected, seed, out, executor);
                        });
}

bool finds_self_loop(const Tensor& edge_index) {
  const auto [sources, targets] = edge_rows(edge_index);
  TorchExecutor executor;
  return has_self_loop(sources, targets, executor);
}

TensorList best_nodes(const Tensor& scores, const Tensor& batch, double ratio) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    top_nodes(input(scores), indices(batch), ratio, out[0], executor);
  });
}

TensorList good_nodes(const Tensor& scores, const Tensor& batch, double least, double tolerance) {
  return new_tensors<1>([&](const auto& out, Executor& executor) {
    nodes_scoring_above(input(scores), indices(batch), least, tolerance, out[0], executor);
  });
}

void scale_chosen(const Tensor& x, const Tensor& index, const Tensor& scale, const Tensor& out) {
  TorchExecutor executor;
  scaled_rows(input(x), indices(index), input(scale), output(out), executor);
}

void scale_chosen_backward(const Tensor& grad, const Tensor& x, const Tensor& index,
                           const Tensor& scale, const Tensor& grad_x, const Tensor& grad_scale) {
  TorchExecutor executor;
  scaled_rows_backward(input(grad), input(x), indices(index), input(scale), output(grad_x),
                       output(grad_scale), executor);
}

nb::typed<nb::tuple, Tensor, std::int64_t> plan_padding(const Tensor& batch, OptionalSize graphs,
                                                        OptionalSize length) {
  PaddedShape shape;
  const TensorList ptr = new_tensors<1>([&](const auto& out, Executor& executor) {
    shape = padded_shape(indices(batch), graphs, length, out[0], executor);
  });
  return nb::make_tuple(ptr[0], shape.length);
}

void mark_padding(const Tensor& ptr, std::int64_t length, const Tensor& mask) {
  mark_padded_rows(span_of<std::int64_t>(ptr), length,
                   mask_output(mask, (ptr.size() - 1) * length));
}

std::int64_t bytes_in(const Tensor& tensor) { return tensor.size() * tensor.dtype().bits / 8; }

/// Checks that `packed` is [nodes, ...] and `padded` [graphs, length, ...].
PaddedRows padded_rows(const Tensor& ptr, const Tensor& packed, const Tensor& padded) {
  const std::span<const std::int64_t> offsets = span_of<std::int64_t>(ptr);
  require(packed.ndim() > 0 && padded.ndim() == packed.ndim() + 1 &&
              padded.dtype() == packed.dtype() && padded.shape(0) + 1 == ptr.size() &&
              offsets.back() == packed.shape(0),
          "to_dense_batch: the rows do not match ptr");
  std::int64_t row_bytes = packed.dtype().bits / 8;
  for (std::size_t dim = 1; dim < packed.ndim(); ++dim) {
    require(padded.shape(dim + 1) == packed.shape(dim), "to_dense_batch: the rows differ in shape");
    row_bytes *= packed.shape(dim);
  }
  return {offsets, padded.shape(1), row_bytes};
}

void* bytes_output(const Tensor& out) {
  require(!out.is_copy(), "edgewise: an output must be contiguous");
  advise_huge_pages(out.data(), bytes_in(out));
  return out.data();
}

void pad_graphs(const Tensor& packed, const Tensor& ptr, const OptionalTensor& fill,
                const Tensor& out) {
  const std::span<const char> item =
      fill ? std::span(static_cast<const char*>(fill->data()), bytes_in(*fill))
           : std::span<const char>();
  TorchExecutor executor;
  pad_rows(padded_rows(ptr, packed, out), packed.data(), item, bytes_output(out), executor);
}

void unpad_graphs(const Tensor& padded, const Tensor& ptr, const Tensor& out) {
  TorchExecutor executor;
  unpad_rows(padded_rows(ptr, out, padded), padded.data(), bytes_output(out), executor);
}

TensorList line_graph_of(const Tensor& edge_index, std::int64_t num_nodes, bool is_directed) {
  const std::array<Indices, 2> ends = edge_rows(edge_index);
  return new_tensors<2>([&](const auto& out, Executor& executor) {
    if (is_directed) return directed_line_graph(ends[0], ends[1], num_nodes, out[0], executor);
    undirected_line_graph(ends[0], ends[1], num_nodes, out[0], out[1], executor);
  });
}

void encode_returns(const Tensor& edge_index, const OptionalTensor& weights, bool merges_repeats,
                    const Tensor& out) {
  const auto [sources, targets] = edge_rows(edge_index);
  const Output table = output(out);
  require<TypeError>(table.dtype == DType::float64, "random_walk_pe: out must be float64");
  TorchExecutor executor;
  return_probabilities(sources, targets, span_of<double>(weights), table.rows,
                       {table.width, merges_repeats}, static_cast<double*>(table.data), executor);
}

}  // namespace

void bind_structure(nb::module_& module) {
  module.def("edges_between", with_tensors(select_between), "edge_index"_a, "nodes"_a,
             "num_nodes"_a, "labels"_a, "target_nodes"_a, "num_targets"_a, "relabel"_a, "is_wide"_a,
             "mask"_a, "with_positions"_a);
  module.def("edges_within_hops", with_tensors(select_within_hops), "edge_index"_a, "seeds"_a,
             "hops"_a, "num_nodes"_a, "is_outward"_a, "is_directed"_a, "relabel"_a, "mask"_a,
             "The nodes, the edges, flat, and the seeds' places.");
  module.def("edges_by_loops", with_tensors(select_by_loops), "edge_index"_a, "kept"_a, "added"_a,
             "is_wide"_a, "with_positions"_a);
  module.def("drop_edges", with_tensors(select_at_random), "edge_index"_a, "p"_a, "is_undirected"_a,
             "seed"_a, "mask"_a, "Without a mask to fill, it gives the positions.");
  module.def("has_self_loop", with_tensors(finds_self_loop), "edge_index"_a);
  module.def("top_nodes", with_tensors(best_nodes), "scores"_a, "batch"_a, "ratio"_a);
  module.def("nodes_scoring_above", with_tensors(good_nodes), "scores"_a, "batch"_a, "least"_a,
             "tolerance"_a);
  module.def("scaled_rows", with_tensors(scale_chosen), "x"_a, "index"_a, "scale"_a, "out"_a);
  module.def("scaled_rows_backward", with_tensors(scale_chosen_backward), "grad"_a, "x"_a,
             "index"_a, "scale"_a, "grad_x"_a, "grad_scale"_a);
  module.def("padded_shape", with_tensors(plan_padding), "batch"_a, "graphs"_a, "length"_a,
             "The graphs' ptr, and their padded length.");
  module.def("mark_padded_rows", with_tensors(mark_padding), "ptr"_a, "length"_a, "mask"_a);
  module.def("pad_rows", with_tensors(pad_graphs), "packed"_a, "ptr"_a, "fill"_a, "out"_a);
  module.def("unpad_rows", with_tensors(unpad_graphs), "padded"_a, "ptr"_a, "out"_a);
  module.def("line_graph", with_tensors(line_graph_of), "edge_index"_a, "num_nodes"_a,
             "is_directed"_a, "The edges, flat, and the incidences of an undirected graph.");
  module.def("return_probabilities", with_tensors(encode_returns), "edge_index"_a, "weights"_a,
             "merges_repeats"_a, "out"_a);
}

}  // namespace edgewise::bindings
