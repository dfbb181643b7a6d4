// Only the device can tell whether edges have changed, or are in order already. So one launch
// compares them, and goes on to sort only if it must.
#include "kernels/cuda/radix_sort.h"

namespace edgewise::cuda {
namespace {

constexpr int kChanged = 1;
constexpr int kUnsorted = 2;

/// How many of the sorted ids are below `row`.
__device__ std::int64_t count_below(const std::int32_t* sorted, std::int64_t count,
                                    std::int64_t row) {
  std::int64_t low = 0;
  while (low < count) {
    const std::int64_t middle = low + (count - low) / 2;
    if (sorted[middle] < row) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

struct Planning {
  EdgeList given;
  EdgeCopy copy;
  EdgeCopy sorted_before;
  Plan plan;
  int blocks;
  int* findings;  // of each block
  RadixSort sort;

  __device__ bool operator()(int phase) const {
    if (phase == 0) {
      compare();
      return true;
    }
    int found = 0;
    for (int i = static_cast<int>(threadIdx.x); i < blocks; i += kThreads) found |= findings[i];
    if (__syncthreads_or(found & kChanged) == 0) return false;
    if (phase == 1 && plan.loops != nullptr) {
      for_each(plan.rows, [&](std::int64_t row) { plan.loops[row] = 0; });
    }
    const bool is_sorted = __syncthreads_or(found & kUnsorted) == 0;
    if (is_sorted && phase == 1) {
      keep_order();
    } else if (!is_sorted && phase <= sort.phases()) {
      sort.run(phase - 1);
    } else {
      finish();
      return false;
    }
    return true;
  }

  template <typename Body>
  __device__ void for_each(std::int64_t count, const Body& body) const {
    const std::int64_t threads = std::int64_t{blocks} * kThreads;
    for (std::int64_t i = row_of_thread(1); i < count; i += threads) body(i);
  }

  __device__ bool is_copied() const { return given.edges == 0 && given.loops <= 0; }

  __device__ std::int64_t row_by_ptr(std::int64_t edge) const {
    const std::int64_t* ptr = given.targets.ptr;
    if (sorted_before.targets != nullptr) {
      const std::int64_t row = sorted_before.targets[edge];
      if (ptr[row] <= edge && edge < ptr[row + 1]) return row;
    }
    const std::int64_t row = end_of(given.targets, edge);
    if (row < 0) refuse_index();
    return row;
  }

  __device__ std::int64_t source_of(std::int64_t edge) const {
    if (is_copied()) return copy.sources[edge];
    return edge < given.edges ? read_checked(given.sources, edge) : edge - given.edges;
  }

  __device__ std::int64_t target_of(std::int64_t edge) const {
    if (is_copied()) return copy.targets[edge];
    if (edge >= given.edges) return edge - given.edges;
    const std::int64_t row =
        given.targets.ptr != nullptr ? row_by_ptr(edge) : read_checked(given.targets.index, edge);
    return given.loops >= 0 && row == source_of(edge) ? plan.rows - 1 : row;
  }

  __device__ void compare() const {
    const bool is_new = sorted_before.targets == nullptr;
    int found = is_new ? kChanged : 0;
    if (given.targets.ptr != nullptr) {
      const std::int64_t rows = given.targets.index.bound;
      for_each(rows + 1, [&](std::int64_t row) {
        check_boundary(given.targets.ptr, rows, given.edges, row);
      });
    }
    for_each(plan.edges, [&](std::int64_t edge) {
      const auto target = static_cast<std::int32_t>(target_of(edge));
      const auto source = static_cast<std::int32_t>(copy.sources == nullptr ? 0 : source_of(edge));
      if (edge > 0 && target_of(edge - 1) > target) found |= kUnsorted;
      if (!is_new && (target != sorted_before.targets[edge] ||
                      (copy.sources != nullptr && source != sorted_before.sources[edge]))) {
        found |= kChanged;
      }
      if (is_copied()) return;
      copy.targets[edge] = target;
      if (copy.sources != nullptr) copy.sources[edge] = source;
    });
    const int changed = __syncthreads_or(found & kChanged) != 0 ? kChanged : 0;
    const int unsorted = __syncthreads_or(found & kUnsorted) != 0 ? kUnsorted : 0;
    if (threadIdx.x == 0) findings[blockIdx.x] = changed | unsorted;
  }

  __device__ void keep_order() const {
    for_each(plan.edges, [&](std::int64_t edge) {
      plan.order[edge] = static_cast<std::int32_t>(edge);
      plan.owners[edge] = copy.targets[edge];
    });
  }

  __device__ void finish() const {
    for_each(plan.rows + 1,
             [&](std::int64_t row) { plan.ptr[row] = count_below(plan.owners, plan.edges, row); });
    if (plan.sources == nullptr) return;
    for_each(plan.edges, [&](std::int64_t edge) {
      const std::int32_t source = copy.sources[plan.order[edge]];
      plan.sources[edge] = source;
      if (source == plan.owners[edge]) atomicAdd(plan.loops + source, 1);
    });
  }
};

}  // namespace

void plan(const Context& context, const EdgeList& given, EdgeCopy copy, EdgeCopy sorted_before,
          const Plan& plan) {
  constexpr std::int64_t kLeastForABlock = 1024;
  if (std::max({plan.rows, plan.edges, given.sources.bound}) >
      std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("edgewise: the CUDA kernels sort fewer than 2^31 nodes and edges");
  }
  const std::int64_t wanted = parts(std::max(plan.edges, plan.rows + 1), kLeastForABlock);
  const auto blocks = static_cast<int>(std::min<std::int64_t>(wanted, resident_blocks<Planning>()));
  const RadixSort sort(context, blocks, copy.targets, plan.edges, plan.rows, plan.owners,
                       plan.order);
  int* findings = context.workspace<int>(blocks);
  start_phases(context, blocks, Planning{given, copy, sorted_before, plan, blocks, findings, sort});
}

void degree_scales(const Context& context, const Plan& plan, bool replaces_loops, float* inverses,
                   float* inverse_roots) {
  for_each_row(context, plan.rows, 1, [=] __device__(std::int64_t row, int) {
    const std::int64_t edges = plan.ptr[row + 1] - plan.ptr[row];
    const auto degree = static_cast<float>(replaces_loops ? edges - plan.loops[row] + 1 : edges);
    if (inverses != nullptr) inverses[row] = degree == 0 ? 0 : 1 / degree;
    if (inverse_roots != nullptr) inverse_roots[row] = degree == 0 ? 0 : 1 / sqrtf(degree);
  });
}

}  // namespace edgewise::cuda
