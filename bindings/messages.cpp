// Passes that evaluate an expression for each edge.
#include <nanobind/stl/vector.h>

#include <deque>

#include "edgewise/passes.h"
#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {
namespace {

using TensorList = nb::typed<nb::sequence, Tensor>;
using OptionalTensorList = nb::typed<nb::sequence, MaybeTensor>;
using Integers = std::vector<std::int64_t>;

/// Hands out a list's entries in turn.
template <typename T>
class Tape {
 public:
  explicit Tape(std::span<const T> values) : rest_(values) {}

  bool has_more() const { return !rest_.empty(); }
  std::span<const T> take(std::int64_t count) {
    require(count >= 0 && count <= std::ssize(rest_), "pass: the program ends within a term");
    const std::span<const T> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }
  T next() { return take(1)[0]; }
  int next_small() {
    const T value = next();
    require(value == static_cast<int>(value), "pass: the program has the number ", value,
            ", which is too large");
    return static_cast<int>(value);
  }

 private:
  std::span<const T> rest_;
};

/// Reads a program as ops/messages/programs.py writes it, and keeps its tensors' views alive.
class PassReader {
 public:
  /// (code, numbers, results, num_edges)
  passes::Pass pass(nb::handle program, const TensorList& tables, const TensorList& lists,
                    const Graph* graph, const TensorList& seeds) {
    passes::Pass pass = {nb::cast<std::int64_t>(program[3]), {}, {}, {}};
    const auto code = nb::cast<Integers>(program[0]);
    const auto numbers = nb::cast<std::vector<double>>(program[1]);
    const auto results = nb::cast<Integers>(program[2]);
    Integers drawn;
    for (const nb::handle seed : seeds)
      drawn.push_back(Tape(span_of<std::int64_t>(tensor(seed))).next());
    Tape<std::int64_t> code_tape(code);
    Tape<double> number_tape(numbers);
    Tape<std::int64_t> seed_tape(drawn);
    while (code_tape.has_more()) pass.terms.push_back(term(code_tape, number_tape, seed_tape));
    for (Tape<std::int64_t> tape(results); tape.has_more();) {
      pass.results.push_back({tape.next_small(), enumerator<passes::Reduction>(tape.next())});
    }
    for (const nb::handle each : tables) pass.tables.push_back(table(each));
    for (const nb::handle each : lists) pass.indices.push_back(indices(tensor(each)));
    if (graph) pass.graph = *graph;
    return pass;
  }

  /// Rows that lie apart are read in place. A 1-D tensor is one row.
  passes::Table table(nb::handle given) {
    nb::dlpack::dltensor view;
    const nb::object capsule = describe_tensor(given, view);
    const bool lies_apart = view.ndim == 2 && view.strides && view.shape[0] > 1 &&
                            view.shape[1] > 0 && (view.strides[1] == 1 || view.shape[1] == 1) &&
                            view.strides[0] > view.shape[1];
    if (!lies_apart) return matrix(input(tensor(given)));
    const std::int64_t rows = view.shape[0];
    const std::int64_t stride = view.strides[0];
    Input values = input(tensor(first_rows_.emplace_back(given[nb::slice(1)])));
    values.rows = rows;
    return {values, stride};
  }

  std::optional<Input> optional_input(nb::handle given) {
    return given.is_none() ? std::nullopt : std::optional(input(tensor(given)));
  }

  std::optional<Output> optional_output(nb::handle given) {
    if (given.is_none()) return std::nullopt;
    return matrix(output(tensor(given)));
  }

 private:
  template <typename Enum>
  static Enum enumerator(std::int64_t value) {
    return static_cast<Enum>(std::min<std::uint64_t>(value, 255));  // The core checks it.
  }

  static passes::Term term(Tape<std::int64_t>& code, Tape<double>& numbers,
                           Tape<std::int64_t>& seeds) {
    using passes::Op;
    passes::Term term = {enumerator<Op>(code.next()), code.next()};
    for (std::int64_t count = code.next(); count > 0; --count)
      term.operands.push_back(code.next_small());
    if (term.op == Op::read || term.op == Op::product) term.table = code.next_small();
    if (term.op == Op::product) term.bias = code.next_small();
    if (term.op == Op::read || term.op == Op::dropped) term.index = code.next_small();
    if (term.op >= Op::sum && term.op <= Op::norm) term.inner = code.next();
    if (term.op == Op::dropped) term.seed = seeds.next();
    if (term.op == Op::arranged) {
      const auto columns = code.take(term.width);
      term.columns.assign(columns.begin(), columns.end());
    }
    if (term.op == Op::dropped || term.op >= Op::plus) {
      term.first = numbers.next();
      term.second = numbers.next();
    }
    return term;
  }

  /// Of the tensor that was read last.
  template <typename Array>
  Array matrix(Array array) const {
    return tensors_.back().ndim() == 1 ? Array(array.data, array.dtype, 1, array.rows) : array;
  }

  const Tensor& tensor(nb::handle given) { return tensors_.emplace_back(given); }

  std::deque<Tensor> tensors_;
  std::vector<nb::object> first_rows_;
};

using ProgramHandle = nb::typed<nb::tuple, nb::object, nb::ellipsis>;

}  // namespace

void bind_messages(nb::module_& module) {
  module.def("pass_ops",
             [] { return std::vector(passes::op_names().begin(), passes::op_names().end()); });

  module.def(
      "evaluate_pass",
      [](const ProgramHandle& program, const TensorList& tables, const TensorList& lists,
         const TensorList& seeds, const Graph* graph, const TensorList& values,
         const OptionalTensorList& notes) {
        PassReader reader;
        const passes::Pass pass = reader.pass(program, tables, lists, graph, seeds);
        std::vector<passes::Evaluated> out;
        for (const nb::handle each : values) {
          out.push_back({reader.optional_output(each).value_or(Output()),
                         reader.optional_output(nb::object(notes[out.size()]))});
        }
        TorchExecutor executor;
        passes::evaluate(pass, out, executor);
      },
      "program"_a, "tables"_a, "indices"_a, "seeds"_a, "plan"_a.none(), "values"_a, "notes"_a);

  module.def(
      "differentiate_pass",
      [](const ProgramHandle& program, const TensorList& tables, const TensorList& lists,
         const TensorList& seeds, const Graph* graph, const OptionalTensorList& grads,
         const OptionalTensorList& values, const OptionalTensorList& notes,
         const OptionalTensorList& gradients) {
        PassReader reader;
        const passes::Pass pass = reader.pass(program, tables, lists, graph, seeds);
        std::vector<passes::Feedback> feedback;
        for (const nb::handle grad : grads) {
          const std::size_t i = feedback.size();
          feedback.push_back({grad.is_none() ? std::nullopt : std::optional(reader.table(grad)),
                              reader.optional_input(nb::object(values[i])),
                              reader.optional_input(nb::object(notes[i]))});
        }
        std::vector<std::optional<Output>> out;
        for (const nb::handle each : gradients) out.push_back(reader.optional_output(each));
        TorchExecutor executor;
        const std::vector<bool> is_written = passes::differentiate(pass, feedback, out, executor);
        return std::vector<int>(is_written.begin(), is_written.end());
      },
      "program"_a, "tables"_a, "indices"_a, "seeds"_a, "plan"_a.none(), "grads"_a, "values"_a,
      "notes"_a, "gradients"_a);
}

}  // namespace edgewise::bindings
