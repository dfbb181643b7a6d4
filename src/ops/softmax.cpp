// Sorted rows are done a cacheful at a time. Other rows stay where they are: each step streams
// through them, and only the small table of groups is read at random. That needs no sort, and no
// memory the size of the rows but the output.
#include "edgewise/softmax.h"

#include <atomic>
#include <limits>

#include "ops/row_blocks.h"
#include "ops/row_groups.h"
#include "runtime/row_tasks.h"

namespace edgewise {
namespace {

constexpr std::string_view kOp = "softmax";
constexpr std::int64_t kBlockValues = 4096;

/// A value for each column of each group.
template <typename T>
class GroupTable {
 public:
  GroupTable(const Groups& groups, std::int64_t count, const Output& rows, Executor& executor)
      : groups_(groups), rows_(rows), executor_(executor) {
    require_memory(kOp, static_cast<double>(count) * static_cast<double>(rows.batch) *
                            static_cast<double>(rows.row_bytes()));
    values_ = Buffer<T>(rows.batch * count * rows.width);
    table_ = Output(values_.data(), count, rows.width, rows.batch);
  }

  void reduce(const void* rows, Reduce how) {
    const Input src(rows, rows_.dtype, rows_.rows, rows_.width, rows_.batch);
    (groups_.is_ptr ? segment : scatter)(src, groups_.values, how, table_, {}, executor_);
  }

  template <typename Function>
  void transform(const Function& function) {
    parallel_for(executor_, values_.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
      std::transform(&values_[begin], &values_[end], &values_[begin], function);
    });
  }

  /// Calls finish(values, first element, elements) with `rows` less their group's, a block at a
  /// time.
  template <typename Finish>
  void subtract_from(const void* rows, const Finish& finish) const {
    const std::int64_t width = rows_.width;
    const std::int64_t step = std::clamp<std::int64_t>(kBlockValues / width, 1, kMaxRowBlockEdges);
    for_each_block([&](std::int64_t first, std::int64_t count, const cpu::Rows<T>& table) {
      const Buffer<T> values(step * width);
      for (std::int64_t done = 0; done < count; done += step) {
        const std::int64_t size = std::min(step, count - done);
        const std::int64_t at = first + done * width;
        cpu::block_kernels<T>().combine(cpu::PairOp::sub, width, size,
                                        {{table.data, width, table.index + done},
                                         block_rows(static_cast<const T*>(rows) + at, width)},
                                        values.data());
        finish(values.data(), at, size * width);
      }
    });
  }

  void scale_output() const {
    for_each_block([&](std::int64_t first, std::int64_t count, const cpu::Rows<T>& table) {
      cpu::block_kernels<T>().scale_rows(rows_.width, count, table,
                                         static_cast<T*>(rows_.data) + first);
    });
  }

 private:
  template <typename Body>
  void for_each_block(const Body& body) const {
    for_each_grouped_block(
        groups_, rows_, executor_,
        [&](std::int64_t batch, std::int64_t row, std::int64_t count, const std::int64_t* owners) {
          body((batch * rows_.rows + row) * rows_.width, count,
               {static_cast<const T*>(table_.at(batch * table_.rows)), rows_.width, owners});
        });
  }

  Groups groups_;
  Output rows_;
  Executor& executor_;
  Buffer<T> values_;
  Output table_;
};

template <typename T>
void stream_forward(const Input& src, GroupTable<T> table, T* out, Executor& executor) {
  const cpu::BlockKernels<T>& kernels = cpu::block_kernels<T>();
  std::atomic<bool> needs_peaks = false;
  parallel_for(executor, src.size(), kGrain / 4, [&](std::int64_t begin, std::int64_t end) {
    if (!needs_peaks && !kernels.exp(data_of<T>(src) + begin, end - begin, out + begin)) {
      needs_peaks = true;
    }
  });
  if (needs_peaks) {
    table.reduce(src.data, Reduce::max);
    table.transform([](T peak) { return std::max(peak, std::numeric_limits<T>::lowest()); });
    table.subtract_from(src.data, [&](const T* shifted, std::int64_t first, std::int64_t size) {
      kernels.exp(shifted, size, out + first);
    });
  }
  table.reduce(out, Reduce::sum);
  table.transform([](T total) { return 1 / (total == 0 ? 1 : total); });
  table.scale_output();
}

/// Fails if a group is too long for one thread, having then written only some of the output.
template <typename T>
bool try_sorted_forward(const Input& src, std::span<const std::int64_t> offsets, const Output& out,
                        Executor& executor) {
  constexpr std::int64_t kMaxGroupValues = 1 << 20;
  const std::int64_t width = src.width;
  const std::int64_t length = std::max<std::int64_t>(1, kBlockValues / width);
  const RowTasks tasks(offsets, length);
  const std::vector<std::int64_t> same_row(length, 0);
  std::atomic<bool> failed = false;
  parallel_for(executor, src.batch * tasks.count(), 2, [&](std::int64_t begin, std::int64_t end) {
    AlignedVector<T> scratch;
    AlignedVector<T> normalizers(2 * width);
    tasks.for_each(begin, end, [&](std::int64_t task, Range groups) {
      const std::int64_t size = (offsets[groups.end] - offsets[groups.begin]) * width;
      if (size > kMaxGroupValues) failed = true;
      if (size == 0 || failed) return;
      scratch.resize(std::max(std::ssize(scratch), size + cpu::kSoftmaxPadding));
      const std::int64_t row = task / tasks.count() * src.rows + offsets[groups.begin];
      cpu::block_kernels<T>().softmax({width,
                                       {groups.size(), &offsets[groups.begin], same_row.data()},
                                       static_cast<const T*>(src.at(row)),
                                       static_cast<T*>(out.at(row)),
                                       scratch.data(),
                                       normalizers.data()});
    });
  });
  return !failed;
}

template <typename T>
void backward(const Input& grad, const T* result, GroupTable<T> table, T* out, Executor& executor) {
  parallel_for(executor, grad.size(), kGrain, [&](std::int64_t begin, std::int64_t end) {
    std::transform(result + begin, result + end, data_of<T>(grad) + begin, out + begin,
                   std::multiplies());
  });
  table.reduce(out, Reduce::sum);
  table.subtract_from(grad.data, [=](T* centred, std::int64_t first, std::int64_t size) {
    std::transform(centred, centred + size, result + first, out + first, std::multiplies());
  });
}

void check_arguments(const Input& src, const Groups& groups, std::int64_t count, const Output& out,
                     Executor& executor) {
  check_full_precision(kOp, src.dtype);
  check_array(kOp, "src", src, like(src, src.rows));
  check_array(kOp, "out", out, like(src, src.rows));
  require(count >= 0, kOp, ": the number of groups is ", count);
  check_groups(kOp, groups, src.rows, count, executor);
}

}  // namespace

void softmax(Input src, Groups groups, std::int64_t group_count, Output out, Executor& executor) {
  check_arguments(src, groups, group_count, out, executor);
  if (out.size() == 0) return;
  const Indices values = groups.values;
  // Offsets take memory for each group, which only groups that have rows repay.
  const bool is_sorted = groups.is_ptr ? values[0] == 0 && values[group_count] == src.rows
                                       : group_count <= src.rows && is_ascending(values, executor);
  with_float(kOp, src.dtype, [&]<typename T>(T) {
    if (is_sorted) {
      const Grouping runs = groups.is_ptr
                                ? group_by_ptr(values)
                                : group_by_key(kOp, values, group_count, std::nullopt, executor);
      if (try_sorted_forward<T>(src, runs.offset_span(), out, executor)) return;
    }
    stream_forward<T>(src, {groups, group_count, out, executor}, static_cast<T*>(out.data),
                      executor);
  });
}

void softmax_backward(Input grad, Input result, Groups groups, std::int64_t group_count,
                      Output grad_src, Executor& executor) {
  check_arguments(result, groups, group_count, grad_src, executor);
  check_array(kOp, "grad", grad, like(result, result.rows));
  if (grad_src.size() == 0) return;
  with_float(kOp, grad.dtype, [&]<typename T>(T) {
    backward<T>(grad, data_of<T>(result), {groups, group_count, grad_src, executor},
                static_cast<T*>(grad_src.data), executor);
  });
}

}  // namespace edgewise
