#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "runtime/parallel.h"
#include "runtime/random.h"
#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {
namespace {

Column column_of(const Tensor& tensor) {
  require(tensor.ndim() > 0, "edgewise: a column cannot be a scalar");
  std::int64_t row_bytes = tensor.dtype().bits * tensor.dtype().lanes / 8;
  for (std::size_t i = 1; i < tensor.ndim(); ++i) row_bytes *= tensor.shape(i);
  return {.data = tensor.data(), .rows = tensor.shape(0), .row_bytes = row_bytes};
}

/// A slicer, with the tensors that it reads. No one else may hold those, or their storages.
struct Columns {
  std::vector<nb::object> owners;
  std::vector<Tensor> tensors;
  std::vector<std::vector<std::size_t>> shapes;
  std::vector<Column> columns;
  std::optional<Slicer> slicer;

  Columns(const NeighborSampler& sampler,
          const std::vector<std::tuple<bool, int, TensorHandle>>& given,
          std::string_view planning) {
    for (const auto& [of_edges, type, handle] : given) {
      owners.push_back(nb::borrow(handle));
      const Tensor& tensor = tensors.emplace_back(handle);
      Column& column = columns.emplace_back(column_of(tensor));
      column.of = of_edges ? Column::Of::edges : Column::Of::nodes;
      column.type = type;
      shapes.emplace_back();
      for (std::size_t i = 0; i < tensor.ndim(); ++i) shapes.back().push_back(tensor.shape(i));
    }
    slicer.emplace(sampler, columns, parse<Planning, 3>(planning, {"none", "whole", "layers"}));
  }
};

/// Eight-byte values that a worker can read after their tensor is gone.
struct Copied {
  std::vector<std::int64_t> bits;
  DType dtype;

  explicit Copied(const Tensor& tensor) : bits(tensor.size()), dtype(dtype_of(tensor)) {
    require<TypeError>(size_of(dtype) == 8, "edgewise: seeds and times must have 64 bits");
    if (!bits.empty()) std::memcpy(bits.data(), tensor.data(), 8 * bits.size());
  }
};

std::optional<Input> view_of(const std::optional<Copied>& times) {
  if (!times) return std::nullopt;
  return Input(times->bits.data(), times->dtype, std::ssize(times->bits), 1);
}

struct Sampling {
  std::function<Sample(Executor&, EdgeRooms)> run;
};

/// Each list of seeds is a node type, its nodes and their times.
Sampling around_nodes(const NeighborSampler& sampler,
                      const std::vector<std::tuple<int, TensorHandle, MaybeTensor>>& given,
                      std::uint64_t seed, std::uint64_t number) {
  std::vector<std::tuple<int, Copied, std::optional<Copied>>> lists;
  lists.reserve(given.size());
  for (const auto& [type, nodes, times] : given) {
    lists.emplace_back(type, Tensor(nodes), OptionalTensor(times));
  }
  return {[=, lists = std::move(lists)](Executor& executor, EdgeRooms rooms) {
    std::vector<Seeds> seeds;
    seeds.reserve(lists.size());
    for (const auto& [type, nodes, times] : lists) {
      seeds.push_back({type, nodes.bits, view_of(times)});
    }
    return sampler.sample(seeds, random_bits(seed, number), executor, rooms);
  }};
}

Sampling around_links(const LinkSampler& sampler, const Tensor& sources, const Tensor& targets,
                      const OptionalTensor& times, std::uint64_t seed, std::uint64_t number) {
  return {[=, source_ids = Copied(sources).bits, target_ids = Copied(targets).bits,
           when = std::optional<Copied>(times)](Executor& executor, EdgeRooms rooms) {
    return sampler.sample(source_ids, target_ids, view_of(when), random_bits(seed, number),
                          executor, rooms);
  }};
}

/// An array for DLPack, whose end gives the block back.
nb::ndarray<> exported(Block block, const std::vector<std::size_t>& shape,
                       nb::dlpack::dtype dtype = nb::dtype<std::int64_t>()) {
  auto* held = new Block(std::move(block));
  const nb::capsule owner(held, [](void* erased) noexcept { delete static_cast<Block*>(erased); });
  // torch refuses a null pointer, even to no elements.
  void* data = held->data() != nullptr ? static_cast<void*>(held->data()) : held;
  return {data, shape.size(), shape.data(), owner, nullptr, dtype, nb::device::cpu::value};
}

/// (arrays, nodes for each hop, edges for each hop, plans, seconds sampling, seconds slicing),
/// where the arrays are in the order of the rooms, and then come the links' ends.
using ExportedBatch =
    nb::typed<nb::tuple, std::vector<nb::capsule>, std::vector<std::vector<int>>,
              std::vector<std::vector<int>>, std::vector<std::tuple<int, Graph>>, double, double>;

ExportedBatch exported(Batch batch, const Columns& columns) {
  nb::list arrays;
  const auto add = [&](IdList& list, std::vector<std::size_t> shape = {}) {
    shape.push_back(list.size / (shape.empty() ? 1 : shape[0]));
    arrays.append(exported(std::move(list.block), shape));
  };
  nb::list node_counts;
  for (SampledNodes& nodes : batch.sample.nodes) {
    add(nodes.ids);
    add(nodes.trees);
    node_counts.append(nodes.per_hop);
  }
  nb::list edge_counts;
  for (SampledEdges& edges : batch.sample.edges) {
    add(edges.ends, {2});
    add(edges.ids);
    edge_counts.append(edges.per_hop);
  }
  for (std::size_t i = 0; i < columns.columns.size(); ++i) {
    const Column& column = columns.columns[i];
    std::vector<std::size_t> shape = columns.shapes[i];
    shape[0] = column.of == Column::Of::nodes ? batch.sample.nodes[column.type].ids.size
                                              : batch.sample.edges[column.type].ids.size;
    arrays.append(exported(std::move(batch.columns[i]), shape, columns.tensors[i].dtype()));
  }
  add(batch.sample.link_ends);
  nb::list plans;
  for (PlannedEdges& plan : batch.plans) {
    plans.append(nb::make_tuple(plan.relation, std::move(plan.graph)));
  }
  return nb::make_tuple(arrays, node_counts, edge_counts, plans, batch.sampling_seconds,
                        batch.slicing_seconds);
}

using Rooms = nb::typed<nb::tuple, OptionalTensor, nb::ellipsis>;

std::span<char> bytes_of(const Tensor& room) {
  require(!room.is_copy(), "edgewise: a room must be contiguous");
  const std::int64_t bytes = room.size() * room.dtype().bits / 8;
  advise_huge_pages(room.data(), bytes);
  return {static_cast<char*>(room.data()), static_cast<std::size_t>(bytes)};
}

std::vector<std::span<char>> bytes_of(const Rooms& rooms) {
  std::vector<std::span<char>> spans;
  for (const nb::handle room : rooms) {
    spans.push_back(room.is_none() ? std::span<char>() : bytes_of(Tensor(room)));
  }
  return spans;
}

/// The ticket comes last, so that its work has stopped before the memory behind it is let go.
struct Order {
  nb::object columns;
  nb::object rooms;
  Pipeline::Ticket ticket;
};

Order submit(Pipeline& pipeline, const Sampling& sampling, nb::typed<nb::handle, Columns> columns,
             Rooms rooms) {
  const std::vector<std::span<char>> spans = bytes_of(rooms);
  const Slicer& slicer = *nb::cast<const Columns&>(columns).slicer;
  const auto sample = [run = sampling.run, slicer, spans](Executor& executor) {
    return run(executor, slicer.edge_rooms(spans));
  };
  BatchRequest request = {sample, slicer, spans};
  return {nb::borrow(columns), std::move(rooms), pipeline.submit(std::move(request))};
}

std::optional<ExportedBatch> take_within(Order& order, int milliseconds) {
  std::optional<Batch> batch = [&] {
    TorchExecutor executor;
    return order.ticket.take_within(std::chrono::milliseconds(milliseconds), executor);
  }();
  if (!batch) return std::nullopt;
  return exported(std::move(*batch), nb::cast<const Columns&>(order.columns));
}

ExportedBatch prepare_now(const Sampling& sampling, const Columns& columns, const Rooms& rooms) {
  const std::vector<std::span<char>> spans = bytes_of(rooms);
  Batch batch = [&] {
    TorchExecutor executor;
    return columns.slicer->slice(sampling.run(executor, columns.slicer->edge_rooms(spans)), spans,
                                 executor);
  }();
  return exported(std::move(batch), columns);
}

/// For work on the program's tensors. The GIL is held from before they are looked at until every
/// thread has finished with them, so no other Python thread can move their memory.
void with_gil(Pipeline* helpers, const std::function<void(Executor&)>& work) {
  TorchExecutor own(TorchExecutor::KeepingGil{});
  if (helpers == nullptr) return work(own);
  helpers->with_help(work, own);
}

/// `drawn` is a sample's `edge_index`, its edges' ids and the ids of its sources' nodes.
bool has_sources(const SamplingGraph& graph, int relation, TensorHandle sources,
                 const std::tuple<TensorHandle, TensorHandle, TensorHandle>& drawn,
                 Pipeline* helpers) {
  const Tensor current(sources);
  const Tensor edge_index(std::get<0>(drawn));
  const Tensor ids(std::get<1>(drawn));
  const Tensor nodes(std::get<2>(drawn));
  const auto ends = span_of<std::int64_t>(edge_index);
  const DrawnEdges edges = {span_of<std::int64_t>(ids), ends.first(ends.size() / 2),
                            span_of<std::int64_t>(nodes)};
  bool agree = false;
  with_gil(current.size() > kGrain ? helpers : nullptr, [&](Executor& executor) {
    agree = graph.has_sources(relation, indices(current), edges, executor);
  });
  return agree;
}

/// For each column, ids and output.
void gather_columns(const std::vector<std::tuple<TensorHandle, TensorHandle, TensorHandle>>& given,
                    Pipeline* helpers) {
  with_gil(helpers, [&](Executor& executor) {
    for (const auto& [values, positions, room] : given) {
      const Tensor ids(positions);
      const Tensor rows(values);
      const Column column = column_of(rows);
      const std::span<char> out = bytes_of(Tensor(room));
      require(std::ssize(out) == ids.size() * column.row_bytes, "slice: the output has ",
              out.size(), " bytes for ", ids.size(), " rows of ", column.row_bytes);
      gather_rows(column, span_of<std::int64_t>(ids), out.data(), executor);
    }
  });
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  nb::class_<Columns>(module, "Columns")
      .def(nb::init<const NeighborSampler&, const std::vector<std::tuple<bool, int, TensorHandle>>&,
                    std::string_view>(),
           "sampler"_a, "columns"_a, "planning"_a);
  nb::class_<Sampling>(module, "Sampling")
      .def_static("around_nodes", around_nodes, "sampler"_a, "seeds"_a, "seed"_a, "number"_a)
      .def_static("around_links", with_tensors(around_links), "sampler"_a, "sources"_a, "targets"_a,
                  "times"_a, "seed"_a, "number"_a)
      .def("prepare_now", prepare_now, "columns"_a, "rooms"_a);
  nb::class_<Order>(module, "Order").def("take_within", take_within, "milliseconds"_a);
  nb::class_<Pipeline>(module, "Pipeline")
      .def(nb::init<int, int>(), "most_threads"_a, "cores"_a)
      .def("submit", submit, "sampling"_a, "columns"_a, "rooms"_a)
      .def("consumer_returns", &Pipeline::consumer_returns);
  module.def("has_sources", has_sources, "graph"_a, "relation"_a, "sources"_a, "drawn"_a,
             "helpers"_a.none());
  module.def("gather_columns", gather_columns, "columns"_a, "helpers"_a.none());
}

}  // namespace edgewise::bindings
