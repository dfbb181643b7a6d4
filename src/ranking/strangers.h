#pragma once

#include <string_view>

#include "edgewise/ranking.h"
#include "sparse/pattern.h"

namespace edgewise {

/// Reads only the rows that it is asked about, so a small batch is quick on any graph.
class StrangerReader {
 public:
  StrangerReader(std::string_view op, const Strangers& strangers)
      : known_(op, strangers.known), strangers_(strangers) {
    require(0 <= strangers.begin && strangers.begin <= strangers.end, op, ": the nodes from ",
            strangers.begin, " up to ", strangers.end, " are not a range");
  }

  RowSpan neighbours(std::int64_t row) const { return known_.row(row); }

  bool is_stranger(std::int64_t row, RowSpan neighbours, std::int64_t node) const {
    const std::int64_t place = known_.lower_bound(neighbours, node);
    return node != row && (place == neighbours.end() || strangers_.known.columns[place] != node);
  }

 private:
  PatternReader known_;
  const Strangers& strangers_;
};

}  // namespace edgewise
