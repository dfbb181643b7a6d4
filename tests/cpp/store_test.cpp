// Importing, partitioning and sampling from borrowed rows, against ordered maps.
#include <numeric>

#include "graph/streaming_parts.h"
#include "ingest/ingest.h"
#include "sampling_support.h"

namespace edgewise::testing {
namespace {

using Narrow = std::vector<std::int32_t>;

Narrow random_nodes(std::int64_t count, std::int64_t nodes, std::uint64_t seed) {
  const Index drawn = random_index(count, nodes, seed);
  return {drawn.begin(), drawn.end()};
}

Narrow encode(NameTable& table, const std::vector<std::string>& names, bool grows) {
  std::string text;
  Narrow ends = {0};
  for (const std::string& name : names) {
    ends.push_back(static_cast<std::int32_t>((text += name).size()));
  }
  Narrow numbers(names.size());
  table.encode(text, ends, grows, numbers.data());
  return numbers;
}

TEST(NameTable, NumbersNamesAsTheyFirstAppear) {
  std::vector<std::string> names;
  std::map<std::string, std::int32_t> known;
  Narrow expected;
  std::string text;
  for (const std::int64_t drawn : random_index(9000, 4000)) {
    const std::string name = std::string(drawn % 10, '0') + std::to_string(drawn / 10);
    const auto [entry, is_new] = known.emplace(name, known.size());
    if (is_new) text += name;
    names.push_back(names.size() % 3 == 0 ? " " + name + "\t" : name);
    expected.push_back(entry->second);
  }
  NameTable table;
  EXPECT_EQ(encode(table, names, true), expected);
  EXPECT_EQ(encode(table, {"", " "}, true), (Narrow{-1, -1}));
  EXPECT_EQ(encode(table, {"new", "new and long", names[7]}, false), (Narrow{-1, -1, expected[7]}));
  EXPECT_EQ(table.size(), std::ssize(known));
  EXPECT_EQ(table.text(), text);
  EXPECT_THROW(table.encode("ab", Narrow{0, 3}, true, expected.data()), std::invalid_argument);
}

float merged(const Values& all, Merge merge) {
  if (merge == Merge::min) return static_cast<float>(std::ranges::min(all));
  if (merge == Merge::max) return static_cast<float>(std::ranges::max(all));
  const double divisor = merge == Merge::mean ? static_cast<double>(all.size()) : 1;
  return static_cast<float>(std::reduce(all.begin(), all.end()) / divisor);
}

void check_rows(const EdgeList& edges, std::int64_t nodes, Merge merge) {
  std::vector<std::map<std::int32_t, Values>> rows(nodes);
  for (std::size_t e = 0; e < edges.sources.size(); ++e) {
    const auto [source, target] = std::pair(edges.sources[e], edges.targets[e]);
    const double weight = edges.weights.empty() ? 0 : edges.weights[e];
    rows[target][source].push_back(weight);
    if (edges.is_undirected && source != target) rows[source][target].push_back(weight);
  }
  Index offsets(nodes + 1);
  count_rows(edges, offsets);
  for (const auto& [first, end] : {std::pair<std::int64_t, std::int64_t>(0, 7), {7, nodes}}) {
    Index sizes(end - first);
    Narrow sources(offsets[end] - offsets[first]);
    std::vector<float> weights(sources.size());
    const RowWindow window = {first, std::span(offsets).subspan(first, sizes.size() + 1), sizes};
    const std::int64_t count = collect_rows(edges, window, merge, sources.data(), weights.data());
    std::int64_t place = 0;
    for (std::int64_t node = first; node < end; ++node) {
      ASSERT_EQ(sizes[node - first], std::ssize(rows[node]));
      for (const auto& [source, all] : rows[node]) {
        ASSERT_EQ(std::pair(sources[place], weights[place]), std::pair(source, merged(all, merge)));
        ++place;
      }
    }
    EXPECT_EQ(count, place);
  }
}

TEST(Rows, AreSortedAndMerged) {
  const Values drawn = random_values(9000, 50);
  const std::vector<float> weights(drawn.begin(), drawn.end());
  for (const std::int64_t nodes : {40, 5000}) {
    const Narrow sources = random_nodes(9000, nodes, 1);
    const Narrow targets = random_nodes(9000, nodes, 2);
    for (const bool is_undirected : {false, true}) {
      check_rows({sources, targets, {}, is_undirected}, nodes, Merge::sum);
      for (const Merge merge : {Merge::sum, Merge::mean, Merge::min, Merge::max}) {
        check_rows({sources, targets, weights, is_undirected}, nodes, merge);
      }
    }
  }
}

TEST(Rows, KeepTheFirstOfTheEarliestRepeats) {
  constexpr std::int64_t kLate = std::int64_t{1} << 62;
  const Narrow sources = {0, 1, 0, 2, 1};
  const Narrow targets = {1, 0, 1, 2, 2};
  const Index times = {kLate + 1, kLate, kLate, -5, 7};
  const EdgeList edges = {sources, targets, {}, true};
  Index offsets(4);
  count_rows(edges, offsets);
  Index sizes(3);
  Narrow found(offsets.back());
  Index places(offsets.back());
  const auto count =
      collect_earliest(edges, times, {0, offsets, sizes}, found.data(), places.data());
  found.resize(count);
  places.resize(count);
  EXPECT_EQ(found, (Narrow{1, 0, 2, 1, 2}));
  EXPECT_EQ(places, (Index{1, 1, 4, 4, 3}));
}

TEST(Rows, RefuseOffsetsThatAreNotTheirs) {
  const Narrow ends = {0, 1, 1};
  Index two(2);
  Narrow out(2);
  EXPECT_THROW(count_rows({ends, ends}, two), std::out_of_range);
  EXPECT_THROW(
      collect_rows({ends, ends}, {0, Index{0, 1, 2}, two}, Merge::sum, out.data(), nullptr),
      std::invalid_argument);
}

TEST(StreamParts, BalancesBothKindsFromAnyStartAndKeepsCliquesWhole) {
  constexpr int kCliques = 4;
  constexpr int kNodes = 100;
  Index offsets = {0};
  Narrow neighbors;
  std::array<bool, kNodes> is_marked = {};
  for (int node = 0; node < kNodes; ++node) {
    for (int other = node % kCliques; other < kNodes; other += kCliques) neighbors.push_back(other);
    offsets.push_back(std::ssize(neighbors));
    is_marked[node] = node < 20;
  }
  for (const int count : {1, 3, kCliques, 9, 30}) {
    for (Narrow parts : {Narrow(kNodes, -1), Narrow(kNodes, 0), random_nodes(kNodes, count, 3)}) {
      const bool is_fresh = parts[0] < 0;
      stream_parts(offsets, neighbors, is_marked, count, 3, parts);
      for (int part = 0; part < count; ++part) {
        EXPECT_NEAR(std::count(parts.begin(), parts.begin() + 20, part), 20.0 / count, 0.99);
        EXPECT_NEAR(std::count(parts.begin() + 20, parts.end(), part), 80.0 / count,
                    0.99 + 1.6 / count);
      }
      if (!is_fresh || count != kCliques) continue;
      EXPECT_TRUE(std::equal(parts.begin() + kCliques, parts.end(), parts.begin()));
    }
  }
  Narrow parts(kNodes, 2);
  EXPECT_THROW(stream_parts(offsets, neighbors, is_marked, 2, 1, parts), std::out_of_range);
  neighbors[5] = kNodes;
  EXPECT_THROW(stream_parts(offsets, neighbors, is_marked, 3, 1, parts), std::out_of_range);
}

TEST(BorrowedRows, GiveTheSamplesOfCopiedOnesAndHoldTheirOwner) {
  Lists lists = random_graph(50, 600);
  Lists::Edges& edges = lists.relations[0];
  std::ranges::sort(edges.targets);
  Index offsets(51);
  for (const std::int64_t target : edges.targets) ++offsets[target + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  auto owner = std::make_shared<Narrow>(edges.sources.begin(), edges.sources.end());
  const SamplingGraph narrow(offsets, {owner->data(), 600}, owner);
  EXPECT_EQ(owner.use_count(), 2);
  owner.reset();
  for (const SamplingGraph& graph : {narrow, SamplingGraph(offsets, edges.sources, nullptr)}) {
    for (int variant = 0; variant < 3; ++variant) {
      SamplingOptions options = {{{3, 2}}};
      options.labor = variant == 1;
      if (variant == 2) options.subgraph = Subgraph::induced;
      EXPECT_EQ(contents(sample_around({graph, options}, {4, 9}, 1)),
                contents(sample_around({lists.build(), options}, {4, 9}, 1)));
    }
  }
  for (const Index& bad : {Index{}, Index{0, 1}, Index{1, 2}, Index{0, 3, 2}}) {
    EXPECT_THROW(SamplingGraph(bad, Index{0, 0}, nullptr), std::logic_error);
  }
  EXPECT_THROW(SamplingGraph(Index{0, 2}, Index{0, 1}, nullptr), std::out_of_range);
}

}  // namespace
}  // namespace edgewise::testing
