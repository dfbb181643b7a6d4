// Importing and partitioning work on mapped files, which are NumPy's arrays rather than torch's.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "graph/streaming_parts.h"
#include "ingest/ingest.h"
#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {
namespace {

template <typename T>
using List = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename T>
std::span<T> all_of(const List<T>& list) {
  return {list.data(), list.size()};
}

using Edges =
    std::tuple<List<const std::int32_t>, List<const std::int32_t>, List<const float>, bool>;

EdgeList edge_list(const Edges& edges) {
  const auto& [sources, targets, weights, is_undirected] = edges;
  return {all_of(sources), all_of(targets), all_of(weights), is_undirected};
}

void encode(NameTable& table, const List<const std::uint8_t>& text,
            const List<const std::int32_t>& ends, bool grows, const List<std::int32_t>& numbers) {
  require(numbers.size() + 1 == ends.size(), "import: each name needs a place for its number");
  const nb::gil_scoped_release released;
  table.encode({reinterpret_cast<const char*>(text.data()), text.size()}, all_of(ends), grows,
               numbers.data());
}

std::size_t room_of(const List<const std::int64_t>& offsets) {
  require(offsets.size() > 0, "import: a window needs offsets");
  return static_cast<std::size_t>(all_of(offsets).back() - offsets(0));
}

std::int64_t collect(const Edges& edges, std::int64_t first,
                     const List<const std::int64_t>& offsets, const List<std::int64_t>& sizes,
                     std::string_view merge, const List<std::int32_t>& sources,
                     const List<float>& weights) {
  const EdgeList list = edge_list(edges);
  const std::size_t room = room_of(offsets);
  require(sources.size() >= room && (list.weights.empty() || weights.size() >= room),
          "import: the outputs are too small");
  TorchExecutor executor;
  return collect_rows(list, {first, all_of(offsets), all_of(sizes)},
                      parse<Merge, 4>(merge, {"sum", "mean", "min", "max"}), sources.data(),
                      weights.data(), executor);
}

std::int64_t earliest(const Edges& edges, std::int64_t first,
                      const List<const std::int64_t>& offsets, const List<std::int64_t>& sizes,
                      const List<const std::int64_t>& times, const List<std::int32_t>& sources,
                      const List<std::int64_t>& places) {
  require(std::min(sources.size(), places.size()) >= room_of(offsets),
          "import: the outputs are too small");
  TorchExecutor executor;
  return collect_earliest(edge_list(edges), all_of(times), {first, all_of(offsets), all_of(sizes)},
                          sources.data(), places.data(), executor);
}

/// The graph maps the file for itself, since a loader's threads may outlive any Python object.
SamplingGraph mapped_graph(const List<const std::int64_t>& offsets, int file, std::int64_t skipped,
                           std::int64_t edges) {
  const std::size_t bytes = skipped + 2 * edges * sizeof(std::int32_t);
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "sample: mmap");
  const std::shared_ptr<void> mapping(start, [bytes](void* at) { munmap(at, bytes); });
  const auto* sources = reinterpret_cast<const std::int32_t*>(static_cast<char*>(start) + skipped);
  TorchExecutor executor;
  SamplingGraph graph(all_of(offsets), {sources, edges}, mapping, executor);
  const std::int32_t* targets = sources + edges;
  for (std::size_t node = 0; node + 1 < offsets.size(); ++node) {
    require(std::all_of(targets + offsets(node), targets + offsets(node + 1),
                        [node](std::int32_t target) { return std::cmp_equal(target, node); }),
            "sample: the offsets and the targets disagree at node ", node);
  }
  return graph;
}

}  // namespace

void bind_store(nb::module_& module) {
  nb::class_<NameTable>(module, "NameTable")
      .def(nb::init<>())
      .def("__len__", &NameTable::size)
      .def("encode", encode, "text"_a, "ends"_a, "grows"_a, "numbers"_a)
      .def("contents", [](const NameTable& table) {
        return std::pair(nb::bytes(table.text().data(), table.text().size()),
                         nb::bytes(table.ends().data(), table.ends().size_bytes()));
      });
  module.def(
      "count_rows",
      [](const Edges& edges, const List<std::int64_t>& offsets) {
        count_rows(edge_list(edges), all_of(offsets));
      },
      "edges"_a, "offsets"_a);
  module.def("collect_rows", collect, "edges"_a, "first"_a, "offsets"_a, "sizes"_a, "merge"_a,
             "sources"_a, "weights"_a);
  module.def("collect_earliest", earliest, "edges"_a, "first"_a, "offsets"_a, "sizes"_a, "times"_a,
             "sources"_a, "places"_a);
  module.def("mapped_graph", mapped_graph, "offsets"_a, "file"_a, "skipped"_a, "edges"_a);
  module.def(
      "stream_parts",
      [](const List<const std::int64_t>& offsets, const List<const std::int32_t>& neighbors,
         const List<const bool>& is_marked, int count, int passes,
         const List<std::int32_t>& parts) {
        const nb::gil_scoped_release released;
        stream_parts(all_of(offsets), all_of(neighbors), all_of(is_marked), count, passes,
                     all_of(parts));
      },
      "offsets"_a, "neighbors"_a, "is_marked"_a, "count"_a, "passes"_a, "parts"_a);
}

}  // namespace edgewise::bindings
