// A graph's rows are consecutive on both sides, so each graph is one copy and one fill.
#include <algorithm>

#include "edgewise/pooling.h"
#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kPadding = "to_dense_batch";

void check_padding(std::span<const std::int64_t> ptr, std::int64_t length) {
  require(!ptr.empty() && ptr[0] == 0 && std::ranges::is_sorted(ptr), kPadding,
          ": ptr must ascend from 0");
  require(length >= 0, kPadding, ": max_num_nodes is ", length, ", but it must not be negative");
}

/// One graph's bytes.
struct GraphBytes {
  Range packed;
  Range padded;

  std::int64_t shared() const { return std::min(packed.size(), padded.size()); }
};

template <typename Body>
void for_each_padded_graph(const PaddedRows& rows, Executor& executor, const Body& body) {
  check_padding(rows.ptr, rows.length);
  const std::int64_t bytes = rows.length * rows.row_bytes;
  parallel_each(executor, std::ssize(rows.ptr) - 1, grain_for(bytes / 8), [&](std::int64_t graph) {
    body(GraphBytes{{rows.ptr[graph] * rows.row_bytes, rows.ptr[graph + 1] * rows.row_bytes},
                    {graph * bytes, (graph + 1) * bytes}});
  });
}

void repeat_bytes(std::span<const char> item, std::int64_t bytes, char* out) {
  if (item.empty() || bytes == 0) {
    std::fill_n(out, bytes, 0);
    return;
  }
  std::ranges::copy(item, out);
  for (std::int64_t done = std::ssize(item); done < bytes; done *= 2) {
    std::copy_n(out, std::min(done, bytes - done), out + done);
  }
}

}  // namespace

PaddedShape padded_shape(Indices batch, std::optional<std::int64_t> graphs,
                         std::optional<std::int64_t> length, const Result& ptr,
                         Executor& executor) {
  require(is_ascending(batch, executor), kPadding, ": batch must ascend from 0 or more");
  const std::int64_t count = graphs.value_or(batch.size() == 0 ? 0 : batch[batch.size() - 1] + 1);
  require(count >= 0, kPadding, ": batch_size is ", count, ", but it must not be negative");
  const Grouping grouping = group_by_key(kPadding, batch, count, std::nullopt, executor);
  const std::span<const std::int64_t> offsets = grouping.offset_span();
  std::int64_t longest = 0;
  for (std::int64_t graph = 0; graph < count; ++graph) {
    longest = std::max(longest, offsets[graph + 1] - offsets[graph]);
  }
  const PaddedShape shape = {count, length.value_or(longest)};
  check_padding(offsets, shape.length);
  require_memory(kPadding, static_cast<double>(count) * static_cast<double>(shape.length));
  std::ranges::copy(offsets, ptr.allocate(count + 1));
  return shape;
}

void pad_rows(const PaddedRows& rows, const void* packed, std::span<const char> fill, void* padded,
              Executor& executor) {
  require(fill.empty() || rows.row_bytes % std::ssize(fill) == 0, kPadding,
          ": the fill does not divide a row");
  for_each_padded_graph(rows, executor, [&](const GraphBytes& graph) {
    char* rest = std::copy_n(static_cast<const char*>(packed) + graph.packed.begin, graph.shared(),
                             static_cast<char*>(padded) + graph.padded.begin);
    repeat_bytes(fill, graph.padded.size() - graph.shared(), rest);
  });
}

void unpad_rows(const PaddedRows& rows, const void* padded, void* packed, Executor& executor) {
  for_each_padded_graph(rows, executor, [&](const GraphBytes& graph) {
    char* rest = std::copy_n(static_cast<const char*>(padded) + graph.padded.begin, graph.shared(),
                             static_cast<char*>(packed) + graph.packed.begin);
    std::fill_n(rest, graph.packed.size() - graph.shared(), 0);
  });
}

void mark_padded_rows(std::span<const std::int64_t> ptr, std::int64_t length, bool* mask) {
  check_padding(ptr, length);
  for (std::size_t graph = 0; graph + 1 < ptr.size(); ++graph) {
    const std::int64_t nodes = std::min(length, ptr[graph + 1] - ptr[graph]);
    mask = std::fill_n(std::fill_n(mask, nodes, true), length - nodes, false);
  }
}

}  // namespace edgewise
