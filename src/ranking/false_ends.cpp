// Nodes are drawn until one is a stranger. For a row that may hold half of the range, that could
// take long, so its strangers are listed first: once, however often the row is asked for.
#include <algorithm>
#include <unordered_map>
#include <vector>

#include "ranking/strangers.h"
#include "runtime/random.h"

namespace edgewise {
namespace {

std::vector<std::int64_t> list_strangers(const Strangers& strangers, std::int64_t row,
                                         RowSpan neighbours) {
  const Indices columns = strangers.known.columns;
  std::vector<std::int64_t> listed;
  std::int64_t place = neighbours.start;
  for (std::int64_t node = strangers.begin; node < strangers.end; ++node) {
    while (place < neighbours.end() && columns[place] < node) ++place;
    if (node != row && (place == neighbours.end() || columns[place] != node))
      listed.push_back(node);
  }
  return listed;
}

}  // namespace

void draw_false_ends(const Strangers& strangers, std::int64_t count, std::uint64_t seed,
                     std::int64_t* ends, Executor& executor) {
  const StrangerReader reader("draw_false_ends", strangers);
  require(count >= 0, "draw_false_ends: the count is ", count, ", but it must not be negative");
  const std::int64_t choices = strangers.end - strangers.begin;
  const auto is_crowded = [&](RowSpan neighbours) { return 2 * (neighbours.size + 1) > choices; };

  std::unordered_map<std::int64_t, std::vector<std::int64_t>> lists;
  std::vector<std::int64_t> crowded;
  for (std::int64_t i = 0; i < strangers.rows.size(); ++i) {
    const std::int64_t row = strangers.rows[i];
    if (is_crowded(reader.neighbours(row)) && lists.try_emplace(row).second) crowded.push_back(row);
  }
  parallel_each(executor, std::ssize(crowded), grain_for(choices), [&](std::int64_t i) {
    lists.at(crowded[i]) = list_strangers(strangers, crowded[i], reader.neighbours(crowded[i]));
  });

  parallel_each(executor, strangers.rows.size(), grain_for(16 * count), [&](std::int64_t i) {
    const std::int64_t row = strangers.rows[i];
    const RowSpan neighbours = reader.neighbours(row);
    RandomStream random(seed, i);
    if (is_crowded(neighbours)) {
      const std::vector<std::int64_t>& listed = lists.at(row);
      std::generate_n(ends + i * count, count, [&] {
        return listed.empty() ? -1 : listed[random.below(std::ssize(listed))];
      });
      return;
    }
    std::generate_n(ends + i * count, count, [&] {
      while (true) {
        const std::int64_t node = strangers.begin + random.below(choices);
        if (reader.is_stranger(row, neighbours, node)) return node;
      }
    });
  });
}

}  // namespace edgewise
