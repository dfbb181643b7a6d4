// A pair of nodes as a key. Its two ids stay apart, since their product may not fit.
#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "edgewise/sparse.h"
#include "graph/index_scan.h"
#include "runtime/message.h"

namespace edgewise {

struct NodePair {
  std::int64_t source;
  std::int64_t target;

  bool operator==(const NodePair&) const = default;

  /// Use its upper bits.
  std::uint64_t hash() const {
    return (static_cast<std::uint64_t>(source) * 0xd6e8feb86659fd93U +
            static_cast<std::uint64_t>(target)) *
           0x9e3779b97f4a7c15U;
  }
};

inline std::int64_t upper_bits(std::uint64_t hash, int bits) {
  return static_cast<std::int64_t>(hash >> (64 - bits));
}

/// The exponent of the least power of two that is above `size`, and at least 2.
inline int bits_above(std::int64_t size) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size) | 1));
}

inline void check_pair_sizes(std::string_view op, const Entries& edges) {
  require(edges.rows.size() == edges.columns.size(), op, ": there are ", edges.rows.size(),
          " sources, but ", edges.columns.size(), " targets");
  require(edges.num_rows >= 0 && edges.num_columns >= 0, op, ": num_nodes must not be negative");
}

inline void check_pair_ends(std::string_view op, const Entries& edges, Executor& executor) {
  check_bounds(op, "edge_index[0]", edges.rows, edges.num_rows, executor);
  check_bounds(op, "edge_index[1]", edges.columns, edges.num_columns, executor);
}

}  // namespace edgewise
