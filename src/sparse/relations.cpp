// The pairs are the entries of a matrix with a row for each relation and a column for each target.
#include "edgewise/relations.h"

#include "graph/index_scan.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

/// A result that stays here, in whichever width the op chooses.
struct KeptList {
  Result result() {
    return Result([this](std::int64_t count, std::int64_t item_bytes) {
      storage = Storage(count, item_bytes);
      void* data = storage.data();
      list = item_bytes == 8 ? Indices(static_cast<std::int64_t*>(data), count)
                             : Indices(static_cast<std::int32_t*>(data), count);
      return data;
    });
  }

  Storage storage;
  Indices list;
};

}  // namespace

void pair_relations(Indices sources, Indices targets, GraphSize size, Indices relations,
                    std::int64_t num_relations, const RelationPairs& out, Executor& executor) {
  constexpr std::string_view kOp = "pair_relations";
  const std::int64_t edges = sources.size();
  require(targets.size() == edges && relations.size() == edges, kOp, ": there are ", edges,
          " sources, but ", targets.size(), " targets and ", relations.size(), " relations");
  require(size.sources >= 0 && size.targets >= 0 && num_relations >= 0, kOp,
          ": a size is negative");
  std::int64_t table_rows = 0;
  require(!__builtin_mul_overflow(size.sources, num_relations, &table_rows), kOp, ": ",
          size.sources, " sources times ", num_relations, " relations do not fit 64 bits");
  check_bounds(kOp, "sources", sources, size.sources, executor);
  check_bounds(kOp, "targets", targets, size.targets, executor);
  check_bounds(kOp, "relations", relations, num_relations, executor);

  KeptList ends;
  KeptList order;
  KeptList runs;
  const Result starts = runs.result();
  sort_entries({relations, targets, num_relations, size.targets}, {}, IndexWidth::narrowest,
               {out.offsets, ends.result()}, order.result(), &starts, executor);

  const std::int64_t pairs = ends.list.size();
  std::int64_t* pair_targets = out.targets.allocate(pairs);
  std::int64_t* from_nodes = out.from_nodes.allocate(2 * edges);
  std::int64_t* from_table = out.from_table.allocate(2 * edges);
  const auto start_of = [&](std::int64_t pair) { return pairs < edges ? runs.list[pair] : pair; };
  parallel_for(executor, pairs, grain_for(8), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t pair = begin; pair < end; ++pair) {
      pair_targets[pair] = ends.list[pair];
      const std::int64_t stop = start_of(pair + 1);
      for (auto at = start_of(pair); at < stop; ++at) from_nodes[edges + order.list[at]] = pair;
    }
  });
  parallel_for(executor, edges, grain_for(4), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t edge = begin; edge < end; ++edge) {
      from_nodes[edge] = sources[edge];
      from_table[edge] = sources[edge] * num_relations + relations[edge];
      from_table[edges + edge] = from_nodes[edges + edge];
    }
  });
}

}  // namespace edgewise
