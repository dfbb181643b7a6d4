// The sources are taken in order, so that a hub's row is marked in a bit set once for all of its
// targets. A target's row is then read against the marks or, if it is far the longer, searched.
#include <algorithm>
#include <vector>

#include "edgewise/ranking.h"
#include "graph/grouping.h"
#include "sparse/pattern.h"

namespace edgewise {
namespace {

constexpr std::string_view kCommon = "common_neighbours";
/// A search costs about as much as reading this many entries.
constexpr std::int64_t kEntriesPerSearch = 32;
/// Each share of the work clears a bit set of its own.
constexpr std::int64_t kMostShares = 256;

class MarkedRow {
 public:
  explicit MarkedRow(std::int64_t width) : words_(ceil_div(width, 64)) {}

  void assign(Indices row) {
    for (const std::int64_t column : columns_) words_[column >> 6] = 0;
    columns_.clear();
    row.visit([&](const auto* columns) {
      std::unique_copy(columns, columns + row.size(), std::back_inserter(columns_));
    });
    for (const std::int64_t column : columns_) {
      words_[column >> 6] |= std::uint64_t{1} << (column & 63);
    }
  }

  std::int64_t shared_with(Indices row) const {
    return row.visit([&](const auto* columns) {
      const bool is_long = row.size() > kEntriesPerSearch * std::ssize(columns_);
      return is_long ? search(columns, columns + row.size()) : read(columns, columns + row.size());
    });
  }

 private:
  template <typename Index>
  std::int64_t read(const Index* place, const Index* end) const {
    std::uint64_t count = 0;
    for (Index previous = -1; place < end; previous = *place++) {
      count += (words_[*place >> 6] >> (*place & 63)) & std::uint64_t{*place != previous};
    }
    return static_cast<std::int64_t>(count);
  }

  template <typename Index>
  std::int64_t search(const Index* place, const Index* end) const {
    std::int64_t count = 0;
    for (const std::int64_t column : columns_) {
      place = std::lower_bound(place, end, column);
      count += place < end && *place == column ? 1 : 0;
    }
    return count;
  }

  std::vector<std::uint64_t> words_;
  std::vector<std::int64_t> columns_;
};

Indices columns_in(const Pattern& pattern, RowSpan row) {
  return pattern.columns.slice(row.start, row.end());
}

}  // namespace

void count_common_neighbours(const Pattern& of_sources, const Pattern& of_targets, Indices sources,
                             Indices targets, std::int64_t* counts, Executor& executor) {
  require(check_pattern(of_sources, false, executor) && check_pattern(of_targets, false, executor),
          kCommon, ": the columns of each row must ascend");
  const std::int64_t each = targets.size() / std::max<std::int64_t>(1, sources.size());
  require(each * sources.size() == targets.size(), kCommon, ": ", targets.size(),
          " targets are not equally many for each of ", sources.size(), " sources");
  const Grouping groups =
      group_by_key(kCommon, sources, of_sources.num_rows(), std::nullopt, executor);
  const Indices order = groups.items.view();
  const PatternReader source_rows(kCommon, of_sources);
  const PatternReader target_rows(kCommon, of_targets);
  const std::int64_t grain = std::max(row_grain(of_targets, each), sources.size() / kMostShares);
  parallel_for(executor, sources.size(), grain, [&](std::int64_t begin, std::int64_t end) {
    MarkedRow marked(std::max(of_sources.num_columns, of_targets.num_columns));
    std::int64_t source = -1;
    for (std::int64_t place = begin; place < end; ++place) {
      const std::int64_t i = order.size() > 0 ? order[place] : place;
      if (sources[i] != source) {
        source = sources[i];
        marked.assign(columns_in(of_sources, source_rows.row(source)));
      }
      // The rows lie anywhere, so all are asked for before the first is read.
      for (std::int64_t pair = i * each; pair < (i + 1) * each; ++pair) {
        if (targets[pair] >= 0)
          prefetch_entry(of_targets.columns, target_rows.row(targets[pair]).start);
      }
      for (std::int64_t pair = i * each; pair < (i + 1) * each; ++pair) {
        const std::int64_t target = targets[pair];
        counts[pair] =
            target == -1 ? 0 : marked.shared_with(columns_in(of_targets, target_rows.row(target)));
      }
    }
  });
}

}  // namespace edgewise
