// The checks of a pass.
#include "edgewise/passes.h"

#include <array>

#include "ops/checks.h"
#include "ops/drop_runs.h"
#include "passes/waves.h"

namespace edgewise::passes {
namespace {

constexpr auto kOpNames = std::to_array<std::string_view>(
    {"read",       "arranged", "product",  "outer", "dropped", "sum",        "amax",
     "amin",       "norm",     "add",      "sub",   "mul",     "div",        "maximum",
     "minimum",    "plus",     "times",    "over",  "power",   "clamp",      "open_clamp",
     "leaky_relu", "elu",      "softplus", "relu",  "silu",    "gelu",       "gelu_tanh",
     "sigmoid",    "tanh",     "exp",      "log",   "sqrt",    "reciprocal", "abs",
     "sin",        "cos",      "detach"});
static_assert(kOpNames.size() == static_cast<std::size_t>(Op::detach) + 1);

constexpr std::int64_t kMostColumns = 1 << 30;

void check_table(std::string_view name, const Table& table, const Expected& expected) {
  check_array(kPass, name, table.values, expected);
  require(table.stride >= expected.width, kPass, ": the rows of ", name, " overlap");
}

class TermChecker {
 public:
  explicit TermChecker(const Pass& pass) : pass_(pass), is_named_(pass.tables.size()) {}

  void check(int number) {
    number_ = number;
    const Term& term = pass_.terms[number];
    require(term.op <= Op::detach, kPass, ": term ", number, " has an unknown op");
    demand(term.width > 0 && term.width <= kMostColumns, "has a width of ", term.width);
    for (const int x : term.operands) {
      demand(x >= 0 && x < number, "has the operand ", x, ", which is not an earlier term");
    }
    const bool is_pair = term.op == Op::outer || (term.op >= Op::add && term.op <= Op::minimum);
    const std::size_t arity = term.op == Op::read ? 0 : is_pair ? 2 : 1;
    demand(term.op == Op::arranged || term.operands.size() == arity, "has ", term.operands.size(),
           " operands, but it takes ", arity);
    check_by_op(term);
  }

 private:
  template <typename... Parts>
  void demand(bool condition, const Parts&... parts) const {
    const std::string_view name = kOpNames[static_cast<std::size_t>(pass_.terms[number_].op)];
    require(condition, kPass, ": term ", number_, " (", name, ") ", parts...);
  }

  void check_by_op(const Term& term) {
    const auto width_of = [&](std::size_t i) { return pass_.terms[term.operands[i]].width; };
    if (term.op == Op::read) {
      check_index(term.index);
      const std::int64_t rows = table_at(term.table).values.rows;
      demand(rows > 0, "reads a table with no rows");
      const std::int64_t wanted = term.index == kByEdge ? pass_.num_edges : rows;
      check_table("a table", pass_.tables[term.table],
                  {dtype(), term.index == kFirstRow ? 1 : wanted, term.width});
    } else if (term.op == Op::arranged) {
      std::int64_t columns = 0;
      for (std::size_t i = 0; i < term.operands.size(); ++i) columns += width_of(i);
      demand(std::ssize(term.columns) == term.width, "lists ", term.columns.size(),
             " columns, but its width is ", term.width);
      const auto [least, greatest] = std::ranges::minmax(term.columns);
      demand(least >= 0 && greatest < columns, "lists a column outside its operands' ", columns);
    } else if (term.op == Op::product) {
      const Table& matrix = table_at(term.table);
      check_table("a matrix", matrix, {dtype(), term.width, width_of(0)});
      if (term.bias != kNoTable)
        check_table("a bias", table_at(term.bias), {dtype(), 1, term.width});
    } else if (term.op == Op::outer) {
      demand(term.width == width_of(0) * width_of(1), "must be as wide as its operands multiplied");
    } else if (term.op >= Op::sum && term.op <= Op::norm) {
      demand(term.inner > 0 && term.width % term.inner == 0 && width_of(0) % term.width == 0,
             "cannot fold ", width_of(0), " columns into ", term.width, ", ", term.inner,
             " at a time");
    } else {
      for (std::size_t i = 0; i < term.operands.size(); ++i) {
        demand(width_of(i) == term.width, "has ", term.width, " columns, but an operand has ",
               width_of(i));
      }
    }
    if (term.op == Op::dropped) {
      demand(term.index != kFirstRow, "needs a row of the mask for each edge");
      check_index(term.index);
      check_drops(kPass, {term.seed, term.first, term.second});
    }
  }

  void check_index(int index) const {
    demand(index >= kFirstRow && index < std::ssize(pass_.indices), "names the index ", index,
           ", which does not exist");
    demand(pass_.graph || (index != kByTarget && index != kBySource), "needs a graph");
  }

  const Table& table_at(int place) {
    demand(place >= 0 && place < std::ssize(pass_.tables), "names the table ", place,
           ", which does not exist");
    demand(!is_named_[place], "names the table ", place, ", which is named already");
    is_named_[place] = true;
    return pass_.tables[place];
  }

  DType dtype() const { return pass_.tables[0].values.dtype; }

  const Pass& pass_;
  std::vector<bool> is_named_;
  int number_ = 0;
};

/// Returns the dtype.
DType check_pass(const Pass& pass, std::size_t results) {
  require(pass.num_edges > 0 && !pass.tables.empty(), kPass, ": it needs an edge and a table");
  check_full_precision(kPass, pass.tables[0].values.dtype);
  require(!pass.graph || pass.graph->num_edges() == pass.num_edges, kPass,
          ": the graph does not have ", pass.num_edges, " edges");
  for (const Indices& index : pass.indices) {
    require(index.size() == pass.num_edges, kPass, ": an index has ", index.size(),
            " entries, but there are ", pass.num_edges, " edges");
  }
  TermChecker checker(pass);
  for (int i = 0; i < std::ssize(pass.terms); ++i) checker.check(i);
  require(results == pass.results.size(), kPass, ": it has ", pass.results.size(), " results, but ",
          results, " are given");
  for (const auto [term, reduction] : pass.results) {
    require(term >= 0 && term < std::ssize(pass.terms) && reduction <= Reduction::squares, kPass,
            ": a result names a term or a reduction that does not exist");
    require(pass.graph || (reduction != Reduction::min && reduction != Reduction::max), kPass,
            ": min and max need targets");
  }
  return pass.tables[0].values.dtype;
}

Expected shape_of(const Pass& pass, const Result& result) {
  const std::int64_t groups = pass.graph ? pass.graph->num_targets() : 1;
  return {pass.tables[0].values.dtype,
          result.reduction == Reduction::each ? pass.num_edges : groups,
          pass.terms[result.term].width};
}

}  // namespace

std::span<const std::string_view> op_names() { return kOpNames; }

void evaluate(const Pass& pass, std::span<const Evaluated> out, Executor& executor) {
  const DType dtype = check_pass(pass, out.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    const Expected shape = shape_of(pass, pass.results[i]);
    check_array(kPass, "a result", out[i].values, shape);
    check_array(kPass, "a result's notes", out[i].notes, shape);
    require(out[i].notes || pass.results[i].reduction != Reduction::squares, kPass,
            ": a sum of squares needs notes");
  }
  run_in_waves(pass, scheduled(forward_program(pass, out), dtype), dtype, executor);
}

std::vector<bool> differentiate(const Pass& pass, std::span<const Feedback> feedback,
                                std::span<const std::optional<Output>> gradients,
                                Executor& executor) {
  const DType dtype = check_pass(pass, feedback.size());
  for (std::size_t i = 0; i < feedback.size(); ++i) {
    const auto& [grad, values, notes] = feedback[i];
    if (!grad) continue;
    const Expected shape = shape_of(pass, pass.results[i]);
    const Reduction reduction = pass.results[i].reduction;
    check_table("a result's gradient", *grad, shape);
    check_array(kPass, "a result", values, shape);
    check_array(kPass, "a result's notes", notes, shape);
    require(reduction <= Reduction::sum || (notes && (values || reduction == Reduction::squares)),
            kPass, ": the gradient of result ", i, " needs what its evaluation gave");
  }
  require(gradients.size() == pass.tables.size(), kPass, ": it has ", pass.tables.size(),
          " tables, but ", gradients.size(), " gradients");
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Input& table = pass.tables[i].values;
    check_array(kPass, "a table's gradient", gradients[i], like(table, table.rows));
  }
  auto [program, is_written] = backward_program(pass, feedback, gradients);
  run_in_waves(pass, scheduled(std::move(program), dtype), dtype, executor);
  return std::move(is_written);
}

}  // namespace edgewise::passes
