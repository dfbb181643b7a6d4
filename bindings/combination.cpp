#include "edgewise/combination.h"

#include <deque>
#include <vector>

#include "new_tensors.h"

namespace edgewise::bindings {
namespace {

/// Reads Python's tuples, and keeps their tensors' views alive.
class CombinationReader {
 public:
  /// (x, matrix, neighbours, places, kept, is_backward, live, pairing)
  Term term(nb::handle given) {
    const bool is_backward = nb::cast<bool>(given[5]);
    Term term = {.x = input(tensor(given[0])),
                 .matrix = optional_input(given[1]),
                 .is_matrix_by_input = is_backward,
                 .places = places(given[3]),
                 .spreads = is_backward};
    if (const nb::object edges = given[2]; !edges.is_none()) term.neighbours = neighbours(edges);
    if (const nb::object kept = given[4]; !kept.is_none()) {
      term.kept = {output(tensor(kept[0])), bytes(kept[1])};
    }
    if (const nb::object live = given[6]; !live.is_none()) {
      term.live = span_of<std::uint8_t>(tensor(live));
    }
    if (const nb::object pairing = given[7]; !pairing.is_none()) {
      term.pairing = {input(tensor(pairing[0])), places(pairing[1]), output(tensor(pairing[2]))};
    }
    return term;
  }

  /// (activation, slope, drops), where drops are None or (seed, chance, scale, rows)
  Tail tail(nb::handle given) {
    Tail tail = {activation(given[0]), nb::cast<double>(given[1])};
    if (const nb::object drops = given[2]; !drops.is_none()) {
      tail.drops = {static_cast<std::uint64_t>(nb::cast<std::int64_t>(drops[0])),
                    nb::cast<double>(drops[1]), nb::cast<double>(drops[2])};
      tail.dropped_rows = places(drops[3]);
    }
    return tail;
  }

  static Activation activation(nb::handle name) {
    return parse<Activation, 4>(nb::cast<std::string_view>(name),
                                {"none", "relu", "leaky_relu", "elu"});
  }

  Places places(nb::handle given) {
    return given.is_none() ? Places() : span_of<std::int64_t>(tensor(given));
  }

  /// To be written. Empty for None.
  std::span<std::uint8_t> bytes(nb::handle given) {
    if (given.is_none()) return {};
    const Tensor& view = tensor(given);
    require(!view.is_copy(), "edgewise: an output must be contiguous");
    return {static_cast<std::uint8_t*>(view.data()), span_of<std::uint8_t>(view).size()};
  }

 private:
  const Tensor& tensor(nb::handle given) { return tensors_.emplace_back(given); }

  std::optional<Input> optional_input(nb::handle given) {
    return given.is_none() ? std::nullopt : std::optional(input(tensor(given)));
  }

  /// (plan, reverse, averages, weight, source_scale, target_scale)
  Neighbours neighbours(nb::handle given) {
    return {oriented(nb::cast<const Graph&>(given[0]), nb::cast<bool>(given[1])),
            nb::cast<bool>(given[2]),
            optional_input(given[3]),
            {optional_input(given[4]), optional_input(given[5])}};
  }

  std::deque<Tensor> tensors_;
};

template <typename Array>
std::optional<Array> as_one_row(std::optional<Array> array) {
  if (array) array = Array(array->data, array->dtype, 1, array->size());
  return array;
}

using TupleHandle = nb::typed<nb::tuple, nb::object, nb::ellipsis>;

}  // namespace

void bind_combination(nb::module_& module) {
  module.def(
      "combine",
      with_tensors(+[](std::int64_t rows, const nb::typed<nb::sequence, TupleHandle>& terms,
                       const OptionalTensor& out, const OptionalTensor& bias,
                       const std::optional<TupleHandle>& tail, const OptionalTensor& residual,
                       MaybeTensor residual_places, MaybeTensor trace) {
        CombinationReader reader;
        std::vector<Term> read;
        for (const nb::handle term : terms) read.push_back(reader.term(term));
        const Combination call = {rows,
                                  read,
                                  as_one_row(input(bias)),
                                  tail ? reader.tail(*tail) : Tail(),
                                  input(residual),
                                  residual_places ? reader.places(*residual_places) : Places(),
                                  trace ? reader.bytes(*trace) : std::span<std::uint8_t>()};
        TorchExecutor executor;
        return combine(call, output(out), executor);
      }),
      "rows"_a, "terms"_a, "out"_a, "bias"_a = nb::none(), "tail"_a = nb::none(),
      "residual"_a = nb::none(), "residual_places"_a = nb::none(), "trace"_a = nb::none());

  module.def("trace_bytes", with_tensors(+[](const nb::str& activation, const Tensor& out) {
               const Input shape = input(out);
               return trace_bytes(CombinationReader::activation(activation), shape.dtype,
                                  shape.rows, shape.width);
             }),
             "activation"_a, "out"_a);

  module.def(
      "tail_gradient",
      with_tensors(+[](const Tensor& grad, const TupleHandle& tail, const OptionalTensor& trace,
                       const OptionalTensor& sums, const OptionalTensor& bias, TensorHandle live) {
        CombinationReader reader;
        const Tail read = reader.tail(tail);
        const TailGradients out = {output(sums), as_one_row(output(bias)), reader.bytes(live)};
        TorchExecutor executor;
        return tail_gradient(input(grad), read, span_of<std::uint8_t>(trace), out, executor);
      }),
      "grad"_a, "tail"_a, "trace"_a, "sums"_a, "bias"_a, "live"_a);

  module.def("dropout_rows",
             with_tensors(+[](const Tensor& x, const Tensor& rows, std::int64_t seed, double chance,
                              double scale, const Tensor& out) {
               TorchExecutor executor;
               dropout_rows(input(x), span_of<std::int64_t>(rows),
                            {static_cast<std::uint64_t>(seed), chance, scale}, output(out),
                            executor);
             }),
             "x"_a, "rows"_a, "seed"_a, "chance"_a, "scale"_a, "out"_a);
}

}  // namespace edgewise::bindings
