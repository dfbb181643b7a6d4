#include "edgewise/live_rows.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "ops/checks.h"
#include "ops/zero_rows.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/random.h"

namespace edgewise {
namespace {

void check_gradient(std::string_view op, const Input& grad, std::int64_t rows) {
  require<TypeError>(grad.dtype != DType::int64, op, ": the gradient must hold floats");
  check_array(op, "the gradient", grad, {grad.dtype, rows, grad.width});
}

/// Draws one item from each of a few equal shares of [0, count).
template <typename IsLive>
bool few_seem_live(std::int64_t count, double most_share, const IsLive& is_live) {
  const std::int64_t probes = std::min<std::int64_t>(64, count);
  auto allowed = static_cast<std::int64_t>(most_share * static_cast<double>(probes));
  RandomStream random(0, 0);
  for (std::int64_t probe = 0; probe < probes && allowed >= 0; ++probe) {
    const Range share = nth_share(probe, probes, count);
    allowed -= is_live(share.begin + random.below(share.size())) ? 1 : 0;
  }
  return allowed >= 0;
}

/// The items of [0, count) that are kept, in order. `allocate(how many)` gives their place.
template <typename IsKept, typename Allocate>
std::span<const std::int64_t> list_kept(std::int64_t count, const IsKept& is_kept,
                                        const Allocate& allocate, Executor& executor) {
  const std::int64_t pieces = ceil_div(count, kGrain);
  std::vector<std::int64_t> starts(pieces + 1);
  parallel_each(executor, pieces, [&](std::int64_t piece) {
    const auto [begin, end] = nth_piece(piece, kGrain, count);
    std::int64_t kept = 0;
    for (std::int64_t i = begin; i < end; ++i) kept += is_kept(i) ? 1 : 0;
    starts[piece + 1] = kept;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::int64_t* list = allocate(starts.back());
  parallel_each(executor, pieces, [&](std::int64_t piece) {
    std::int64_t* const end = list + starts[piece + 1];
    std::int64_t* next = list + starts[piece];
    // An item that is not kept is overwritten, which spares a branch.
    for (std::int64_t i = piece * kGrain; next < end; ++i) {
      *next = i;
      next += is_kept(i) ? 1 : 0;
    }
  });
  return {list, static_cast<std::size_t>(starts.back())};
}

}  // namespace

bool find_live_rows(Input grad, double most_share, const Result& rows, Executor& executor) {
  check_gradient("find_live_rows", grad, grad.rows);
  const auto is_live = [&](std::int64_t row) { return !are_zero_rows(grad, row); };
  if (!few_seem_live(grad.rows, most_share, is_live)) return false;
  const Buffer<bool> marks(grad.rows);
  parallel_each(executor, grad.rows, grain_for(grad.width / 4),
                [&](std::int64_t row) { marks[row] = is_live(row); });
  list_kept(
      grad.rows, [&](std::int64_t row) { return marks[row]; },
      [&](std::int64_t count) { return rows.allocate(count); }, executor);
  return true;
}

bool few_edges_seem_live(const Graph& graph, Input grad, double most_share) {
  check_gradient("few_edges_seem_live", grad, graph.num_targets());
  const Indices targets = graph.targets();
  return few_seem_live(graph.num_edges(), most_share,
                       [&](std::int64_t edge) { return !are_zero_rows(grad, targets[edge]); });
}

std::int64_t mark_live_targets(const Graph& graph, Input grad, std::span<std::uint8_t> marks,
                               Executor& executor) {
  check_gradient("mark_live_targets", grad, graph.num_targets());
  require(std::ssize(marks) == grad.rows, "mark_live_targets: each target needs one mark");
  const std::span<const std::int64_t> offsets = graph.offsets(executor);
  std::atomic<std::int64_t> total = 0;
  parallel_for(executor, grad.rows, grain_for(grad.width / 4), [&](auto begin, auto end) {
    std::int64_t edges = 0;
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t degree = offsets[row + 1] - offsets[row];
      const bool is_live = degree > 0 && !are_zero_rows(grad, row);
      marks[row] = is_live ? 1 : 0;
      edges += is_live ? degree : 0;
    }
    total += edges;
  });
  return total;
}

void edges_into(const Graph& graph, std::span<const std::uint8_t> marks, const Result& ids,
                const Result& ends, Executor& executor) {
  require(std::ssize(marks) == graph.num_targets(), "edges_into: each target needs one mark");
  const Indices sources = graph.sources();
  graph.targets().visit([&](const auto* targets) {
    const std::span<const std::int64_t> kept = list_kept(
        graph.num_edges(), [=](std::int64_t edge) { return marks[targets[edge]] != 0; },
        [&](std::int64_t count) { return ids.allocate(count); }, executor);
    const std::int64_t count = std::ssize(kept);
    std::int64_t* out = ends.allocate(2 * count);
    parallel_each(executor, count, kGrain, [&](std::int64_t i) {
      out[i] = sources[kept[i]];
      out[count + i] = targets[kept[i]];
    });
  });
}

}  // namespace edgewise
