// After each wave of tasks, what they left in their slots is added to the outputs in the order of
// the edges. So the length of a wave, which follows the thread count, changes no result.
#include "passes/waves.h"

#include "kernels/cpu/rules.h"
#include "ops/checks.h"
#include "passes/interpreter.h"
#include "runtime/shelf.h"

namespace edgewise::passes {
namespace {

constexpr std::int64_t kJoinedColumns = 2048;

template <typename T>
Buffer<T> panels_of(const Instruction& product, std::int64_t panel_width) {
  const Table& matrix = product.table;
  const std::int64_t depth = matrix.values.size() / product.width;
  const std::int64_t input_step = product.is_by_input ? matrix.stride : 1;
  const std::int64_t output_step = product.is_by_input ? 1 : matrix.stride;
  Buffer<T> panels(ceil_div(product.width, panel_width) * panel_width * depth);
  T* to = panels.data();
  for (std::int64_t first = 0; first < product.width; first += panel_width) {
    const std::int64_t count = std::min(panel_width, product.width - first);
    if (count < panel_width) std::fill_n(to, panel_width * depth, T{0});
    for (std::int64_t k = 0; k < depth; ++k, to += panel_width) {
      const T* const from =
          static_cast<const T*>(matrix.values.data) + first * output_step + k * input_step;
      for (std::int64_t i = 0; i < count; ++i) to[i] = from[i * output_step];
    }
  }
  return panels;
}

template <cpu::Combine C, typename T>
void join_extremes(T* values, T* notes, const T* more, const T* more_notes, Range columns) {
  for (std::int64_t i = columns.begin; i < columns.end; ++i) {
    const T best = cpu::Rule<C>()(values[i], more[i]);
    const bool stays = values[i] == best || values[i] != values[i];
    const bool joins = more[i] == best || more[i] != more[i];
    values[i] = best;
    if (!notes || !joins) continue;
    notes[i] = stays ? std::min(notes[i], T{-1}) + std::min(more_notes[i], T{-1}) : more_notes[i];
  }
}

template <typename T>
class Waves {
 public:
  Waves(const Pass& pass, const Schedule& schedule, Executor& executor)
      : job_{pass, schedule},
        program_(schedule.program),
        executor_(executor),
        tasks_(ceil_div(pass.num_edges, schedule.task_edges)),
        totals_(program_.size()) {
    job_.prepared.resize(program_.size());
    job_.scattered_to.resize(program_.size());
    if (pass.graph) sort_edges();
    for (const int i : schedule.reads) job_.prepared[i].rows = PaddedRows<T>(program_[i].table);
    for (const int i : schedule.steps) program_[i].writes() ? prepare_output(i) : prepare_matrix(i);
    make_slots();
  }

  void run() {
    Shelf<Interpreter<T>> spare(executor_.concurrency());
    const std::int64_t grain = grain_for(job_.schedule.task_edges * job_.schedule.edge_cost / 8);
    for (std::int64_t first = 0; first < tasks_; first += job_.wave_tasks) {
      const Range wave = {first, std::min(tasks_, first + job_.wave_tasks)};
      parallel_for(executor_, wave.size(), grain, [&](std::int64_t begin, std::int64_t end) {
        std::unique_ptr<Interpreter<T>> interpreter = spare.take();
        if (!interpreter) interpreter = std::make_unique<Interpreter<T>>(job_);
        for (std::int64_t i = begin; i < end; ++i) interpreter->run(first + i);
        spare.put(std::move(interpreter));
      });
      finish(wave);
    }
    for (const int i : job_.schedule.steps) {
      if (job_.prepared[i].flipped.data()) flip_back(i);
    }
  }

 private:
  void sort_edges() {
    const Graph& graph = *job_.pass.graph;
    job_.offsets = graph.offsets(executor_);
    job_.sources = graph.sorted_sources(executor_);
    const auto needs_ids = [&](int i) {
      const Instruction& step = program_[i];
      return step.index >= kByEdge &&
             (step.kind == Kind::read || step.kind == Kind::factors || step.writes());
    };
    if (std::ranges::any_of(job_.schedule.reads, needs_ids) ||
        std::ranges::any_of(job_.schedule.steps, needs_ids)) {
      job_.edge_ids = graph.sorted_edge_ids(executor_);
    }
  }

  void prepare_matrix(int number) {
    const Instruction& step = program_[number];
    Prepared<T>& prepared = job_.prepared[number];
    if (step.kind != Kind::product && step.kind != Kind::picks) return;
    prepared.panels = panels_of<T>(step, job_.kernels.panel_width);
    if (step.kind != Kind::picks) return;
    const Input& matrix = step.table.values;
    prepared.rows = PaddedRows<T>(Input(nullptr, matrix.dtype, 1, step.width));
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      prepared.matrix_rows.push_back(static_cast<const T*>(matrix.data) + row * step.table.stride);
    }
    if (!job_.kernels.are_finite(matrix.rows, matrix.width, prepared.matrix_rows.data())) {
      prepared.matrix_rows.clear();
    }
  }

  bool is_better_flipped(const Instruction& step) const {
    if (step.kind != Kind::outer_sum || step.index != kFirstRow) return false;
    const Instruction& left = program_[step.operands[0]];
    const auto cost = [&](std::int64_t height, std::int64_t width) {
      return ceil_div(height, 2) * ceil_div(width, job_.kernels.panel_width);
    };
    const std::int64_t right = step.width / left.width;
    return left.kind != Kind::picks && cost(right, left.width) < cost(left.width, right);
  }

  void prepare_output(int number) {
    const Instruction& step = program_[number];
    Prepared<T>& prepared = job_.prepared[number];
    if (is_better_flipped(step)) prepared.flipped = Buffer<T>(step.width);
    clear_unwritten_rows(step);
    prepared.place = job_.slot_size;
    std::int64_t size = 0;
    if (step.kind == Kind::scatter) {
      scatters_.push_back(number);
      size = step.width * std::min(job_.schedule.task_edges, job_.pass.num_edges);
    } else if (step.reduces() && tasks_ > 1) {
      size = step.width * (step.notes ? 2 : 1);
      totals_[number] = Buffer<double>(size);
      for (std::int64_t i = 0; i < ceil_div(step.width, kJoinedColumns); ++i) {
        joins_.emplace_back(number, nth_piece(i, kJoinedColumns, step.width));
      }
    }
    job_.slot_size += ceil_div(size, kOverrun) * kOverrun;
  }

  void clear_unwritten_rows(const Instruction& step) {
    const std::int64_t width = step.width;
    const auto clear = [&](std::int64_t begin, std::int64_t end) {
      for (void* const data : {step.out.data, step.notes}) {
        if (data)
          std::fill(static_cast<T*>(data) + begin * width, static_cast<T*>(data) + end * width,
                    T{0});
      }
    };
    if (step.kind == Kind::scatter) {
      parallel_for(executor_, step.out.rows, grain_for(width / 4), clear);
    } else if (step.index == kByTarget) {
      const std::span<const std::int64_t> offsets = job_.offsets;
      parallel_each(executor_, step.out.rows, grain_for(1 + width / 16), [&](std::int64_t row) {
        if (row + 1 >= std::ssize(offsets) || offsets[row] == offsets[row + 1]) clear(row, row + 1);
      });
    }
  }

  void make_slots() {
    constexpr std::int64_t kElementsForThread = 1 << 18;
    constexpr std::int64_t kLeastTasksForThread = 4;
    const std::int64_t for_thread = std::max(
        kLeastTasksForThread, kElementsForThread / (job_.slot_size + job_.schedule.task_edges));
    job_.wave_tasks = std::min(tasks_, for_thread * std::max(1, executor_.concurrency()));
    job_.slots = Buffer<T>(job_.wave_tasks * job_.slot_size + kOverrun);
    for (const int i : scatters_) {
      job_.scattered_to[i] = Buffer<std::int64_t>(job_.wave_tasks * job_.schedule.task_edges);
    }
  }

  void finish(Range wave) {
    const std::int64_t edges = job_.edges_of(wave.end - 1).end - job_.edges_of(wave.begin).begin;
    std::int64_t scattered = 0;
    for (const int i : scatters_) scattered += edges * (program_[i].width + kOverrun);
    const std::int64_t owners = std::min<std::int64_t>(ceil_div(scattered, 4 * kGrain),
                                                       std::max(1, executor_.concurrency()));
    const std::int64_t parts = std::max<std::int64_t>(
        owners, std::min<std::int64_t>(std::ssize(joins_),
                                       ceil_div(wave.size() * job_.slot_size, 4 * kGrain)));
    parallel_each(executor_, parts, [&](std::int64_t part) {
      for (std::int64_t i = part; i < std::ssize(joins_); i += parts)
        join(joins_[i].first, joins_[i].second, wave);
      if (part >= owners) return;
      for (const int i : scatters_) scatter(i, wave, part, owners);
    });
  }

  /// Each thread adds the staged rows that go to its own part of the table.
  void scatter(int number, Range wave, std::uint64_t owner, std::uint64_t owners) const {
    constexpr int kAtOnce = 1024;
    const std::int64_t width = program_[number].width;
    T* const table = job_.out(number);
    std::array<const T*, kAtOnce> from;
    std::array<T*, kAtOnce + cpu::kRowsAddedAhead> to = {};
    int count = 0;
    const auto flush = [&] {
      job_.kernels.add(count, width, from.data(), to.data());
      count = 0;
    };
    for (std::int64_t task = wave.begin; task < wave.end; ++task) {
      const std::int64_t* const rows =
          job_.scattered_to[number].data() + (task - wave.begin) * job_.schedule.task_edges;
      const T* const staged = job_.slot(task, number);
      for (std::int64_t i = 0, size = job_.edges_of(task).size(); i < size; ++i) {
        from[count] = staged + i * width;
        to[count] = table + rows[i] * width;
        // Sixteen rows go together, so that no two threads share a line.
        const std::uint32_t hash = static_cast<std::uint32_t>(rows[i] / 16) * 0x9e3779b9U;
        count += hash * owners >> 32 == owner ? 1 : 0;
        if (count == kAtOnce) flush();
      }
    }
    flush();
  }

  void join(int number, Range columns, Range wave) const {
    const Instruction& step = program_[number];
    for (std::int64_t task = wave.begin; task < wave.end; ++task) {
      const Continued part = job_.continued(task, step.index);
      if (part.before == 0) continue;
      T* const values = job_.out(number) + part.group * step.width;
      T* const notes = step.notes ? static_cast<T*>(step.notes) + part.group * step.width : nullptr;
      const T* const more = job_.slot(task, number);
      if (step.kind == Kind::min) {
        join_extremes<cpu::Combine::min>(values, notes, more, more + step.width, columns);
      } else if (step.kind == Kind::max) {
        join_extremes<cpu::Combine::max>(values, notes, more, more + step.width, columns);
      } else {
        join_sums(number, part, values, notes, more, columns);
      }
    }
  }

  /// A group's running totals are float64. Only sums of squares have notes.
  void join_sums(int number, const Continued& part, T* values, T* notes, const T* more,
                 Range columns) const {
    const std::int64_t width = program_[number].width;
    double* const totals = totals_[number].data();
    if (part.before <= job_.schedule.task_edges) {
      std::copy_n(values + columns.begin, columns.size(), totals + columns.begin);
      if (notes) std::copy_n(notes + columns.begin, columns.size(), totals + width + columns.begin);
    }
    if (notes) {
      const auto before = static_cast<double>(part.before);
      const auto added = static_cast<double>(part.edges);
      for (std::int64_t i = columns.begin; i < columns.end; ++i) {
        const double gap = more[width + i] / added - totals[width + i] / before;
        totals[i] += gap * gap * (before * added / (before + added));
        notes[i] = static_cast<T>(totals[width + i] += more[width + i]);
      }
    }
    for (std::int64_t i = columns.begin; i < columns.end; ++i)
      values[i] = static_cast<T>(totals[i] += more[i]);
  }

  void flip_back(int number) const {
    const Instruction& step = program_[number];
    const std::int64_t height = program_[step.operands[0]].width;
    const std::int64_t width = step.width / height;
    for (std::int64_t row = 0; row < height; ++row) {
      T* const to = static_cast<T*>(step.out.data) + row * width;
      for (std::int64_t i = 0; i < width; ++i) to[i] = job_.out(number)[i * height + row];
    }
  }

  Job<T> job_;
  const Program& program_;
  Executor& executor_;
  std::int64_t tasks_;
  std::vector<int> scatters_;
  std::vector<std::pair<int, Range>> joins_;  // an instruction, and some of its columns
  std::vector<Buffer<double>> totals_;        // for each instruction, those of its last long group
};

}  // namespace

void run_in_waves(const Pass& pass, const Schedule& schedule, DType dtype, Executor& executor) {
  if (schedule.steps.empty()) return;
  with_float(kPass, dtype, [&]<typename T>(T) { Waves<T>(pass, schedule, executor).run(); });
}

}  // namespace edgewise::passes
