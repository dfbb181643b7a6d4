#include "edgewise/ranking.h"

#include <limits>
#include <set>

#include "sampling_support.h"

namespace edgewise::testing {
namespace {

constexpr float kNoScore = -std::numeric_limits<float>::infinity();

/// Sorted rows, with repeats.
struct Acquaintances {
  Index offsets = {0};
  Index columns;
  std::vector<std::int32_t> narrow;
  std::int64_t width;

  Acquaintances(const std::vector<Index>& rows, std::int64_t width) : width(width) {
    for (Index row : rows) {
      std::ranges::sort(row);
      columns.insert(columns.end(), row.begin(), row.end());
      offsets.push_back(std::ssize(columns));
    }
    narrow.assign(columns.begin(), columns.end());
  }

  /// From empty rows to ones that are nearly full.
  static Acquaintances drawn(std::int64_t height, std::int64_t width, std::uint64_t seed) {
    std::vector<Index> rows(height);
    for (std::int64_t row = 0; row < height; ++row) {
      rows[row] = random_index(row % 7 == 3 ? 3 * width : row % 9, width, seed + row);
    }
    return {rows, width};
  }

  Pattern pattern(bool is_wide = true) const {
    return {offsets, is_wide ? Indices(columns) : Indices(narrow), width};
  }

  std::set<std::int64_t> of(std::int64_t row) const {
    return {columns.begin() + offsets[row], columns.begin() + offsets[row + 1]};
  }

  Index strangers(std::int64_t row, std::int64_t begin, std::int64_t end) const {
    const std::set<std::int64_t> known = of(row);
    Index found;
    for (std::int64_t node = begin; node < end; ++node) {
      if (node != row && !known.contains(node)) found.push_back(node);
    }
    return found;
  }
};

Index false_ends(const Strangers& strangers, std::int64_t count, std::uint64_t seed,
                 Executor& executor = default_executor()) {
  Index ends(strangers.rows.size() * count);
  draw_false_ends(strangers, count, seed, ends.data(), executor);
  return ends;
}

TEST(FalseEnds, AreIndependentAndUniformOverTheStrangers) {
  const Acquaintances known = Acquaintances::drawn(14, 14, 5);
  for (const auto& [begin, end] : {std::pair{0, 14}, {4, 11}, {3, 4}, {6, 6}}) {
    for (std::int64_t row = 0; row < 14; ++row) {
      const Index rows(3000, row);
      const Index ends = false_ends({known.pattern(row % 2 == 0), rows, begin, end}, 2, row);
      Index strangers = known.strangers(row, begin, end);
      if (strangers.empty()) strangers = {-1};
      std::map<Index, double> counts;
      std::map<Index, double> odds;
      for (std::size_t i = 0; i < ends.size(); i += 2) ++counts[{ends[i], ends[i + 1]}];
      for (const std::int64_t first : strangers) {
        for (const std::int64_t second : strangers) {
          odds[{first, second}] = 1 / std::pow(strangers.size(), 2);
        }
      }
      expect_distribution(counts, odds);
    }
  }
}

TEST(FalseEnds, FindTheOneStrangerOfAHubThatIsAskedForOften) {
  constexpr std::int64_t kNodes = 100000;
  Index all_but_one;
  for (std::int64_t node = 1; node < kNodes; ++node) {
    if (node != 777) all_but_one.push_back(node);
  }
  const Acquaintances known({all_but_one}, kNodes);
  const Index rows(kNodes, 0);
  EXPECT_EQ(false_ends({known.pattern(), rows, 0, kNodes}, 1, 1), Index(kNodes, 777));
}

Index common(const Pattern& a, const Pattern& b, const Index& sources, const Index& targets,
             Executor& executor = default_executor()) {
  Index counts(targets.size(), -7);
  count_common_neighbours(a, b, sources, targets, counts.data(), executor);
  return counts;
}

TEST(CommonNeighbours, AreTheSizesOfIntersections) {
  for (std::int64_t seed = 0; seed < 12; ++seed) {
    const Acquaintances a = Acquaintances::drawn(20, 1 + 23 * seed, seed);
    const Acquaintances b = Acquaintances::drawn(31, 130, seed + 100);
    const std::int64_t each = seed % 4;
    Index sources = random_index(seed * 9, 20, seed);
    if (seed % 3 == 0) std::ranges::sort(sources);
    Index targets = random_index(std::ssize(sources) * each, 32, seed + 1);
    Index expected;
    for (std::int64_t i = 0; i < std::ssize(targets); ++i) {
      const auto of_target = --targets[i] < 0 ? std::set<std::int64_t>() : b.of(targets[i]);
      expected.push_back(std::ranges::count_if(
          a.of(sources[i / each]), [&](std::int64_t node) { return of_target.contains(node); }));
    }
    EXPECT_EQ(common(a.pattern(seed % 2 == 0), b.pattern(seed < 6), sources, targets), expected);
  }
}

struct BestOfRows {
  Index nodes;
  std::vector<float> scores;
  std::int64_t length;

  BestOfRows(std::int64_t rows, std::int64_t length)
      : nodes(rows * length, -1), scores(rows * length, kNoScore), length(length) {}

  /// With many ties, and some scores that cannot enter.
  static float score(std::int64_t row, std::int64_t node) {
    const std::int64_t value = (row * 31 + node * node * 17) % 23;
    if (value < 2) return value == 0 ? kNoScore : std::numeric_limits<float>::quiet_NaN();
    return static_cast<float>(value - 12);
  }

  void take(const Strangers& strangers, Executor& executor = default_executor()) {
    std::vector<float> tile;
    for (std::int64_t i = 0; i < strangers.rows.size(); ++i) {
      for (std::int64_t node = strangers.begin; node < strangers.end; ++node) {
        tile.push_back(score(strangers.rows[i], node));
      }
    }
    rank_strangers(strangers, {tile.data(), strangers.rows.size(), strangers.end - strangers.begin},
                   {nodes.data(), scores.data(), length}, executor);
  }
};

TEST(RankStrangers, AgreesWithAStableSortInAnyOrderOfTiles) {
  const Acquaintances known = Acquaintances::drawn(30, 200, 3);
  const Index rows = random_index(40, 30);
  for (const std::int64_t length : {1, 2, 20, 250}) {
    BestOfRows best(std::ssize(rows), length);
    for (const auto& [begin, end] : {std::pair{70, 103}, {5, 70}, {103, 103}, {103, 200}}) {
      best.take({known.pattern(length == 2), rows, begin, end});
    }
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      const auto score = [&](std::int64_t node) { return BestOfRows::score(rows[i], node); };
      Index expected = known.strangers(rows[i], 5, 200);
      std::erase_if(expected, [&](std::int64_t node) { return !std::isfinite(score(node)); });
      std::ranges::stable_sort(expected, std::greater(), score);
      expected.resize(length, -1);
      for (std::int64_t place = 0; place < length; ++place) {
        const std::int64_t node = expected[place];
        ASSERT_EQ(best.nodes[i * length + place], node);
        ASSERT_EQ(best.scores[i * length + place], node < 0 ? kNoScore : score(node));
      }
    }
  }
}

TEST(Ranking, DoesNotDependOnTheThreadCount) {
  const Acquaintances known = Acquaintances::drawn(300, 300, 1);
  const Index rows = random_index(3000, 300);
  const Strangers strangers = {known.pattern(), rows, 0, 300};
  const auto results = [&](int threads) {
    ThreadPool pool(threads);
    const Index ends = false_ends(strangers, 5, 9, pool);
    BestOfRows best(std::ssize(rows), 4);
    best.take(strangers, pool);
    return std::vector{ends, common(known.pattern(), known.pattern(), rows, ends, pool),
                       best.nodes};
  };
  EXPECT_EQ(results(1), results(3));
}

TEST(Ranking, RefusesBadInput) {
  const Acquaintances known = Acquaintances::drawn(5, 5, 1);
  const Pattern pattern = known.pattern();
  const Index outside = {5};
  const Index inside = {4};
  EXPECT_THROW(false_ends({pattern, outside, 0, 5}, 1, 0), std::out_of_range);
  EXPECT_THROW(false_ends({pattern, inside, 3, 2}, 1, 0), std::invalid_argument);
  EXPECT_THROW(common(pattern, pattern, outside, inside), std::out_of_range);
  EXPECT_THROW(common(pattern, pattern, inside, outside), std::out_of_range);
  EXPECT_THROW(common(pattern, pattern, {0, 1}, {0, 1, 2}), std::invalid_argument);
  const Index offsets = {0, 2};
  const Index falling = {3, 1};
  EXPECT_THROW(common({offsets, falling, 5}, pattern, {0}, {0}), std::invalid_argument);
  EXPECT_THROW(BestOfRows(1, 2).take({pattern, outside, 0, 5}), std::out_of_range);
  EXPECT_THROW(BestOfRows(1, 0).take({pattern, inside, 0, 5}), std::invalid_argument);
}

}  // namespace
}  // namespace edgewise::testing
