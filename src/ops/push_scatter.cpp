// The rows are cut into a few runs. Each run is pushed into a private copy of the output, and the
// copies are merged in order. Their number depends on the shape alone, and so the result does too.
#include "ops/push_scatter.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "ops/accumulators.h"
#include "ops/row_reduction.h"

namespace edgewise {
namespace {

constexpr std::int64_t kMaxCopies = 16;
constexpr std::int64_t kMergeRows = 512;

/// As many as keep their clearing and merging a small part of the work.
std::int64_t count_copies(const Input& src, std::int64_t groups) {
  const std::int64_t worth_a_thread = src.rows * (3 + src.width) / (4 * kGrain);
  const std::int64_t by_degree = std::max<std::int64_t>(2, src.rows / (16 * groups));
  const std::int64_t copies = std::min({worth_a_thread, by_degree, kMaxCopies / src.batch});
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(copies | 1)));
}

template <typename A>
class PushScatter {
 public:
  PushScatter(const Input& src, const Output& out, cpu::Combine combine, bool is_mean)
      : src_(src),
        out_(out),
        combine_(combine),
        identity_(cpu::with_combine(
            combine, []<cpu::Combine C>() { return cpu::Rule<C>::template identity<A>(); })),
        copies_(count_copies(src, out.rows)),
        // Padded, so that small copies share no cache line.
        copy_size_(ceil_div(out.rows * out.width, kCacheLine) * kCacheLine),
        count_size_(is_mean ? out.rows + kCacheLine : 0),
        totals_(src.batch * copies_ * copy_size_),
        counts_(copies_ * count_size_) {}

  bool push(cpu::PushKernel kernel, Indices index, Executor& executor) const {
    std::atomic<bool> done{true};
    const auto push_copies = [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t task = first; task < last && done; ++task) {
        const std::int64_t batch = task / copies_;
        const std::int64_t copy = task % copies_;
        const auto [begin, end] = nth_share(copy, copies_, src_.rows);
        A* totals = &totals_[task * copy_size_];
        std::fill_n(totals, copy_size_, identity_);
        std::int64_t* counts =
            count_size_ > 0 && batch == 0 ? &counts_[copy * count_size_] : nullptr;
        if (counts) std::fill_n(counts, count_size_, 0);
        if (!kernel({index.slice(begin, end), src_.at(batch * src_.rows + begin),
                     static_cast<int>(src_.width), totals, out_.rows, counts})) {
          done = false;
        }
      }
    };
    parallel_for(executor, src_.batch * copies_, grain_for(src_.rows / copies_ * (3 + src_.width)),
                 push_copies);
    return done;
  }

  void write(Executor& executor) const {
    const std::int64_t blocks = ceil_div(out_.rows, kMergeRows);
    const std::int64_t cost = std::min(out_.rows, kMergeRows) * out_.width * copies_ / 2;
    parallel_each(executor, out_.batch * blocks, grain_for(cost), [&](std::int64_t task) {
      const Range rows = nth_piece(task % blocks, kMergeRows, out_.rows);
      write_block(task / blocks, rows.begin, rows.size());
    });
  }

 private:
  void write_block(std::int64_t batch, std::int64_t row, std::int64_t rows) const {
    const std::int64_t width = out_.width;
    A* totals = &totals_[batch * copies_ * copy_size_ + row * width];
    A* const end = totals + rows * width;
    cpu::with_combine(combine_, [&]<cpu::Combine C>() {
      constexpr cpu::Rule<C> kRule;
      for (std::int64_t copy = 1; copy < copies_; ++copy) {
        std::transform(totals, end, totals + copy * copy_size_, totals, kRule);
      }
      // The kernel has made sure that only an empty group starts with the identity.
      for (A* total = totals; kRule.kExtreme && total < end; total += width) {
        if (*total == kRule.template identity<A>()) std::fill_n(total, width, A{kRule.kEmpty});
      }
    });
    void* out = out_.at(batch * out_.rows + row);
    if (count_size_ == 0) {
      round_into(out_.dtype, totals, rows * width, out);
      return;
    }
    std::array<std::int64_t, kMergeRows + 1> offsets = {};
    for (std::int64_t i = 0; i < rows; ++i) {
      offsets[i + 1] = offsets[i];
      for (std::int64_t copy = 0; copy < copies_; ++copy) {
        offsets[i + 1] += counts_[copy * count_size_ + row + i];
      }
    }
    cpu::kernels_for(out_.dtype).finish({totals, width, rows, width, out, width, offsets.data()});
  }

  Input src_;
  Output out_;
  cpu::Combine combine_;
  A identity_;
  std::int64_t copies_;
  std::int64_t copy_size_;
  std::int64_t count_size_;
  Buffer<A> totals_;             // [batch, copies, copy_size]
  Buffer<std::int64_t> counts_;  // [copies, count_size]
};

}  // namespace

// Pushing measures faster up to about 64 bytes of copies for each row (see the benchmark
// scatter_strategies); half of that keeps its memory near the sort's.
bool push_pays(const Input& src, std::int64_t groups) {
  const std::int64_t copy_bytes = groups * src.width * size_of(accumulator_of(src.dtype));
  const std::int64_t all_bytes = copy_bytes * count_copies(src, groups);
  const bool is_small = all_bytes * src.batch <= (256 << 10);
  return is_small || all_bytes <= 32 * src.rows;
}

bool try_push_scatter(const Input& src, Indices index, Reduce reduce, const Output& out,
                      Executor& executor) {
  if (src.width > 64) return false;
  const cpu::Combine combine = choose_combine(reduce);
  const cpu::PushKernel kernel =
      cpu::kernels_for(src.dtype).push(combine, static_cast<int>(src.width));
  return kernel && with_accumulator(src.dtype, [&]<typename A>(A) {
           const PushScatter<A> scatter(src, out, combine, reduce == Reduce::mean);
           if (!scatter.push(kernel, index, executor)) return false;
           scatter.write(executor);
           return true;
         });
}

}  // namespace edgewise
