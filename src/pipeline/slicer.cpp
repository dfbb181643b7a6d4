#include <cstring>
#include <numeric>

#include "edgewise/pipeline.h"
#include "graph/index_scan.h"
#include "pipeline/stream_rows.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::int64_t kLeastPlannedEdges = 1 << 12;

/// Hands out the caller's rooms in their order.
class Rooms {
 public:
  explicit Rooms(std::span<const std::span<char>> rooms) : rooms_(rooms) {}

  std::optional<Block> next(std::int64_t bytes) {
    if (rooms_.empty()) return std::nullopt;
    const std::span<char> room = rooms_.front();
    rooms_ = rooms_.subspan(1);
    return bytes > 0 && bytes <= std::ssize(room) ? std::optional(Block(room)) : std::nullopt;
  }

  void move_in(IdList& list) {
    std::optional<Block> room = next(8 * list.size);
    if (!room || room->data() == list.block.data()) return;
    std::memcpy(room->data(), list.data(), 8 * list.size);
    list.block = std::move(*room);
  }

 private:
  std::span<const std::span<char>> rooms_;
};

/// One of Intel's cores writes past the cache more slowly than through it: by up to a third on an
/// Ice Lake Xeon.
bool streaming_pays() {
#ifdef __x86_64__
  return !__builtin_cpu_is("intel");
#else
  return false;
#endif
}

void copy_rows_at(const Column& column, std::span<const std::int64_t> ids, char* out,
                  Executor& executor) {
  const std::int64_t bytes = column.row_bytes;
  if (bytes == 0) return;
  const auto* rows = static_cast<const char*>(column.data);
  // The cache must also hold the rows that are read, the batch before, and the sampler's arrays.
  const bool streams = streaming_pays() && std::ssize(ids) * bytes > last_level_cache_bytes() / 4;
  parallel_for(executor, std::ssize(ids), grain_for(4 + bytes / 8), [&](auto begin, auto end) {
    const std::int64_t* first = ids.data() + begin;
    const auto row = [=](std::int64_t i) { return rows + first[i] * bytes; };
    if (streams) return stream_rows(end - begin, bytes, row, out + begin * bytes);
    copy_rows(end - begin, bytes, row, out + begin * bytes, bytes);
  });
}

std::int64_t sum_of_first(const std::vector<std::int64_t>& counts, std::size_t many) {
  return std::reduce(counts.data(), counts.data() + many);
}

void plan_relation(const SamplingGraph& graph, int relation, Planning planning, Batch& batch,
                   Executor& executor) {
  const SampledNodes& sources = batch.sample.nodes[graph.source_type(relation)];
  const SampledNodes& targets = batch.sample.nodes[graph.target_type(relation)];
  const SampledEdges& edges = batch.sample.edges[relation];
  const auto plan = [&](std::int64_t count, GraphSize size) {
    if (count < kLeastPlannedEdges) return;
    const std::int64_t* ends = edges.ends.data();
    const Graph planned({ends, count}, {ends + edges.ids.size, count}, size, executor);
    planned.offsets(executor);
    batch.plans.push_back({relation, planned});
  };
  if (planning == Planning::whole) plan(edges.ids.size, {sources.ids.size, targets.ids.size});
  if (planning != Planning::layers) return;
  for (std::size_t hops = 1; hops <= edges.per_hop.size(); ++hops) {
    plan(sum_of_first(edges.per_hop, hops),
         {sum_of_first(sources.per_hop, hops + 1), sum_of_first(targets.per_hop, hops)});
  }
}

}  // namespace

void gather_rows(const Column& column, std::span<const std::int64_t> ids, char* out,
                 Executor& executor) {
  check_bounds("slice", "ids", {ids.data(), std::ssize(ids)}, column.rows, executor);
  copy_rows_at(column, ids, out, executor);
}

struct Slicer::State {
  SamplingGraph graph;
  std::vector<Column> columns;
  Planning planning;
  std::vector<Recycler> memory = {};
};

Slicer::Slicer(const NeighborSampler& sampler, std::vector<Column> columns, Planning planning) {
  State state = {sampler.graph(), std::move(columns), planning};
  const SamplingGraph& graph = state.graph;
  for (const Column& column : state.columns) {
    const bool of_nodes = column.of == Column::Of::nodes;
    const int types = of_nodes ? graph.num_node_types() : graph.num_relations();
    require<std::out_of_range>(column.type >= 0 && column.type < types, "slice: a column has type ",
                               column.type, ", but there are ", types);
    const std::int64_t rows =
        of_nodes ? graph.num_nodes(column.type) : graph.num_edges(column.type);
    require(column.rows >= rows && column.row_bytes >= 0, "slice: a column has ", column.rows,
            " rows of ", column.row_bytes, " bytes, but the graph has ", rows,
            of_nodes ? " nodes" : " edges");
    if (!of_nodes && sampler.options().subgraph == Subgraph::bidirectional) {
      const int mirror = sampler.options().mirrors[column.type];
      require(mirror < 0 || mirror == column.type, "slice: relation ", column.type,
              " holds another's edges too, so it can have no column");
    }
    state.memory.emplace_back(sampler.options().spares);
  }
  state_ = std::make_shared<State>(std::move(state));
}

EdgeRooms Slicer::edge_rooms(std::span<const std::span<char>> rooms) const {
  const auto node_types = static_cast<std::size_t>(state_->graph.num_node_types());
  return rooms.subspan(std::min(2 * node_types, rooms.size()));
}

Batch Slicer::slice(Sample sample, std::span<const std::span<char>> given_rooms,
                    Executor& executor) const {
  const SamplingGraph& graph = state_->graph;
  require(std::ssize(sample.nodes) == graph.num_node_types() &&
              std::ssize(sample.edges) == graph.num_relations(),
          "slice: the sample is of another graph");
  const auto start = std::chrono::steady_clock::now();
  Batch batch;
  batch.sample = std::move(sample);
  for (int i = 0; i < graph.num_relations(); ++i) {
    plan_relation(graph, i, state_->planning, batch, executor);
  }
  Rooms rooms(given_rooms);
  for (SampledNodes& nodes : batch.sample.nodes) {
    rooms.move_in(nodes.ids);
    rooms.move_in(nodes.trees);
  }
  for (SampledEdges& edges : batch.sample.edges) {
    rooms.move_in(edges.ends);
    rooms.move_in(edges.ids);
  }
  for (std::size_t i = 0; i < state_->columns.size(); ++i) {
    const Column& column = state_->columns[i];
    const IdList& ids = column.of == Column::Of::nodes ? batch.sample.nodes[column.type].ids
                                                       : batch.sample.edges[column.type].ids;
    std::optional<Block> room = rooms.next(ids.size * column.row_bytes);
    batch.columns.push_back(room ? std::move(*room)
                                 : state_->memory[i].take(ids.size, column.row_bytes));
    copy_rows_at(column, ids.span(), batch.columns.back().data(), executor);
  }
  batch.slicing_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return batch;
}

}  // namespace edgewise
