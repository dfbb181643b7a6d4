#include <numeric>

#include "support.h"

namespace edgewise::testing {
namespace {

using SpatialTest = EachIsa;
INSTANTIATE_TEST_SUITE_P(Isa, SpatialTest, ::testing::ValuesIn(available_isas()));

/// On a lattice, so that there are ties and duplicates.
struct Cloud {
  std::int64_t dims;
  Values values;
  Index batch;

  Cloud(std::int64_t count, std::int64_t dims, std::uint64_t seed)
      : dims(dims),
        values(random_values(count * dims, 6, seed)),
        batch(random_index(count, 2, seed + 9)) {}

  Points points() const { return {{values.data(), std::ssize(batch), dims}, batch}; }

  double distance(std::int64_t row, const Cloud& other, std::int64_t other_row) const {
    double sum = batch[row] == other.batch[other_row] ? 0 : HUGE_VAL;
    for (std::int64_t i = 0; i < dims; ++i) {
      sum += std::pow(values[row * dims + i] - other.values[other_row * dims + i], 2);
    }
    return sum;
  }
};

Index brute_force(const Cloud& points, const Cloud& queries, const Search& search,
                  bool skips_own_row = false) {
  Index pairs;
  Index found;
  for (std::int64_t query = 0; query < std::ssize(queries.batch); ++query) {
    std::vector<std::pair<double, std::int64_t>> near;
    for (std::int64_t row = 0; row < std::ssize(points.batch); ++row) {
      if (skips_own_row && row == query) continue;
      const double distance = points.distance(row, queries, query);
      if (distance < search.radius * search.radius) near.emplace_back(distance, row);
    }
    std::ranges::sort(near);
    near.resize(std::min(std::ssize(near), search.most));
    for (const auto& pair : near) found.push_back(pair.second);
    pairs.resize(found.size(), query);
  }
  pairs.insert(pairs.end(), found.begin(), found.end());
  return pairs;
}

TEST_P(SpatialTest, BothMethodsEqualBruteForce) {
  for (const std::int64_t dims : {1, 3, 7}) {
    for (const std::int64_t count : {0, 3, 150, 2500}) {
      const Cloud points(count, dims, 1);
      const Cloud queries(37, dims, 2);
      for (Search search :
           {Search{1}, Search{64}, Search{150}, Search{9, 3}, Search{.radius = 5}}) {
        const Index expected = brute_force(points, queries, search);
        for (const SearchMethod method : {SearchMethod::tree, SearchMethod::brute_force}) {
          search.method = method;
          Index pairs;
          find_neighbors(points.points(), queries.points(), search, pairs);
          ASSERT_EQ(pairs, expected) << dims << " " << count << " " << search.most;
        }
      }
    }
  }
}

TEST_P(SpatialTest, AQueryCanSkipThePointOfItsOwnRow) {
  const Cloud points(90, 2, 1);
  // With the same seed, each query lies on its own row's point, as far as there are points.
  for (const Cloud& queries : {Cloud(40, 2, 1), Cloud(200, 2, 1), Cloud(90, 2, 2)}) {
    for (Search search : {Search{0}, Search{1}, Search{4, 3}, Search{.radius = 5}}) {
      for (const SearchMethod method : {SearchMethod::tree, SearchMethod::brute_force}) {
        search.method = method;
        Index pairs;
        find_other_neighbors(points.points(), queries.points(), search, pairs);
        ASSERT_EQ(pairs, brute_force(points, queries, search, true)) << search.most;
      }
    }
  }
}

TEST_P(SpatialTest, EachPickIsTheFarthest) {
  for (const std::int64_t dims : {2, 3}) {
    const Cloud cloud(20'000, dims, 3);
    Index picks;
    farthest_points(cloud.points(), Index{0, 30}, 7, picks);
    ASSERT_EQ(picks.size(), 30);
    Values gaps(cloud.batch.begin(), cloud.batch.end());
    for (double& gap : gaps) gap = gap == 1 ? HUGE_VAL : -1;
    for (std::size_t i = 0; i + 1 < picks.size(); ++i) {
      for (std::int64_t row = 0; row < std::ssize(gaps); ++row) {
        gaps[row] = std::min(gaps[row], cloud.distance(row, cloud, picks[i]));
      }
      ASSERT_EQ(picks[i + 1], std::ranges::max_element(gaps) - gaps.begin());
    }
  }
}

TEST(Periodic, ASlabRepeatsAlongOneVector) {
  const Values point = {7.5, 0};
  const bool periodic[] = {true, false};
  Index edges;
  Index shifts;
  periodic_graph({{point.data(), 1, 2}}, {Values{1, 1, 0, 0}, periodic}, {.radius = 3}, {}, edges,
                 shifts);
  EXPECT_EQ(edges, Index(8, 0));
  EXPECT_EQ(shifts, (Index{-1, 0, 1, 0, -2, 0, 2, 0}));
}

}  // namespace
}  // namespace edgewise::testing
