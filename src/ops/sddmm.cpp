// Wide dot products walk the edges by target, so that only `a` is read at random. Everything else
// keeps the caller's order, which needs no plan and writes its results in sequence.
#include <algorithm>
#include <array>
#include <cstring>

#include "edgewise/spmm.h"
#include "graph/grouping.h"
#include "ops/accumulators.h"
#include "ops/checks.h"
#include "ops/messages.h"

namespace edgewise {
namespace {

constexpr std::int64_t kBlockEdges = 1024;

/// Calls body(begin, end, scratch), with the ends of those edges in scratch.rows(0) and (1).
template <typename Body>
void for_each_edge_block(const Graph& graph, bool by_target, std::int64_t width,
                         std::int64_t out_width, Executor& executor, const Body& body) {
  const std::int64_t values = second_level_cache_bytes() / 32;  // As floats, an eighth of it.
  const std::int64_t block = std::clamp<std::int64_t>(values / out_width, 1, kBlockEdges);
  const Indices sources = by_target ? graph.sorted_sources(executor) : graph.sources();
  parallel_for(executor, graph.num_edges(), grain_for(4 + width / 2), [&](auto begin, auto last) {
    Scratch scratch;
    for (; begin < last; begin += block) {
      const std::int64_t end = std::min(last, begin + block);
      stage_rows(sources, begin, end, scratch.rows(0));
      if (by_target) {
        expand_offsets(graph.offsets(executor), begin, end, scratch.rows(1));
      } else {
        stage_rows(graph.targets(), begin, end, scratch.rows(1));
      }
      body(begin, end, scratch);
    }
  });
}

template <typename A>
void apply_scale(const std::optional<Input>& scale, const std::int64_t* nodes, std::int64_t count,
                 std::int64_t heads, A* dots) {
  if (!scale) return;
  for (std::int64_t i = 0; i < count; ++i) {
    const A factor = static_cast<const A*>(scale->data)[nodes[i]];
    for (std::int64_t head = 0; head < heads; ++head) dots[i * heads + head] *= factor;
  }
}

/// Moves the rows of `from` to the rows ids[begin], ids[begin + 1], ... of `out`.
template <typename Element>
void place_rows(const void* from, Indices ids, std::int64_t begin, std::int64_t count,
                const Output& out) {
  const std::int64_t heads = out.width;
  char* to = static_cast<char*>(out.data);
  ids.visit([&](const auto* id) {
    for (std::int64_t i = 0; i < count; ++i) {
      __builtin_prefetch(to + id[begin + i + cpu::kMaxLookahead] * heads * sizeof(Element), 1);
      for (std::int64_t head = 0; head < heads; ++head) {
        std::memcpy(to + (id[begin + i] * heads + head) * sizeof(Element),
                    static_cast<const char*>(from) + (i * heads + head) * sizeof(Element),
                    sizeof(Element));
      }
    }
  });
}

template <typename A>
void compute(const Graph& graph, const Input& a, const Input& b, EdgeOp op, const Output& out,
             const NodeScales& scales, Executor& executor) {
  const cpu::Kernels& kernels = cpu::kernels_for(a.dtype);
  const std::int64_t heads = out.width;
  const std::int64_t head_width = a.width / heads;
  const bool by_target = head_width > 1 && a.row_bytes() > kCacheLine;
  const Indices ids = by_target ? graph.sorted_edge_ids(executor) : Indices();
  const bool writes_directly = !is_half(out.dtype) && ids.size() == 0;
  constexpr std::array kPairOps = {cpu::PairOp::mul, cpu::PairOp::add, cpu::PairOp::sub,
                                   cpu::PairOp::mul, cpu::PairOp::div};

  for_each_edge_block(
      graph, by_target, a.width, heads, executor, [&](auto begin, auto end, Scratch& scratch) {
        const std::int64_t count = end - begin;
        A* values = static_cast<A*>(
            writes_directly ? out.at(begin) : scratch.values(2 * count * heads * sizeof(A)));
        const std::int64_t* sources = scratch.rows(0);
        const std::int64_t* targets = scratch.rows(1);
        if (head_width == 1 && (heads > 1 || op != EdgeOp::dot)) {
          kernels.pairwise(
              kPairOps.at(static_cast<std::size_t>(op)),
              {count, sources, targets, a.data, b.data, a.width, a.width, values, heads});
        } else {
          for (std::int64_t head = 0; head < heads; ++head) {
            kernels.dot({count, sources, targets, a.at(0, head * head_width),
                         b.at(0, head * head_width), a.width, head_width, values + head, heads});
          }
        }
        apply_scale(scales.source, sources, count, heads, values);
        apply_scale(scales.target, targets, count, heads, values);
        if (writes_directly) return;
        if (ids.size() == 0) {
          round_into(out.dtype, values, count * heads, out.at(begin));
        } else if (is_half(out.dtype)) {
          A* rounded = values + count * heads;
          round_into(out.dtype, values, count * heads, rounded);
          place_rows<std::uint16_t>(rounded, ids, begin, count, out);
        } else {
          place_rows<A>(values, ids, begin, count, out);
        }
      });
}

}  // namespace

void sddmm(const Graph& graph, Input a, Input b, EdgeOp op, Output out, const NodeScales& scales,
           Executor& executor) {
  check_node_rows("sddmm", "a", a, "source", graph.num_sources());
  check_node_rows("sddmm", "b", b, "target", graph.num_targets());
  check_array("sddmm", "b", b, like(a, b.rows));
  check_array("sddmm", "out", out,
              {a.dtype, graph.num_edges(), op == EdgeOp::dot ? out.width : a.width});
  const std::int64_t head_width = head_width_of("sddmm", a.width, out.width);
  require(op == EdgeOp::dot || (!scales.source && !scales.target), "sddmm: only dot takes scales");
  require<TypeError>(op != EdgeOp::div || a.dtype != DType::int64, "sddmm: div needs floats");
  check_array("sddmm", "the source scale", scales.source, {accumulator_of(a.dtype), a.rows, 1});
  check_array("sddmm", "the target scale", scales.target, {accumulator_of(a.dtype), b.rows, 1});
  if (out.size() == 0) return;
  if (head_width == 0) {
    std::memset(out.data, 0, out.size() * size_of(out.dtype));
    return;
  }
  with_accumulator(a.dtype,
                   [&]<typename A>(A) { compute<A>(graph, a, b, op, out, scales, executor); });
}

}  // namespace edgewise
