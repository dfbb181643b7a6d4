#include <deque>
#include <future>
#include <latch>
#include <numeric>
#include <set>
#include <thread>

#include "pipeline/core_gauge.h"
#include "pipeline/stream_rows.h"
#include "sampling_support.h"

namespace edgewise::testing {
namespace {

using namespace std::chrono_literals;

class PipelineTest : public ::testing::Test {
 protected:
  static constexpr std::int64_t kNodes = 3000;
  static constexpr std::int64_t kWidth = 25;

  PipelineTest() { std::iota(features.begin(), features.end(), 0); }

  BatchRequest request(std::uint64_t number, std::int64_t seeds = 40) const {
    const auto sample = [=, this](Executor& executor) {
      return sample_around(sampler, random_index(seeds, kNodes, number), number, executor);
    };
    return {sample, slicer};
  }

  void check(const Batch& batch, std::uint64_t number, std::int64_t seeds = 40) const {
    ASSERT_EQ(contents(batch.sample), contents(request(number, seeds).sample(default_executor())));
    const auto* rows = reinterpret_cast<const std::int32_t*>(batch.columns[0].data());
    for (const std::int64_t node : batch.sample.nodes[0].ids.span()) {
      ASSERT_TRUE(std::equal(rows, rows + kWidth, features.begin() + node * kWidth));
      rows += kWidth;
    }
    const auto* sources = reinterpret_cast<const std::int64_t*>(batch.columns[1].data());
    for (const std::int64_t edge : batch.sample.edges[0].ids.span()) {
      ASSERT_EQ(*sources++, lists.relations[0].sources[edge]);
    }
  }

  Lists lists = random_graph(kNodes, 40'000);
  std::vector<std::int32_t> features = std::vector<std::int32_t>(kNodes * kWidth);
  NeighborSampler sampler = {lists.build(), {.fanouts = {{5, 5}}, .spares = 8}};
  Slicer slicer = {sampler,
                   {{Column::Of::nodes, 0, features.data(), kNodes, 4 * kWidth},
                    {Column::Of::edges, 0, lists.relations[0].sources.data(), 40'000, 8}},
                   Planning::layers};
};

TEST_F(PipelineTest, KeptBatchesAreRightAtAnyThreadCount) {
  for (const int threads : {0, 1, 4}) {
    Pipeline pipeline(threads, 8);
    std::deque<Pipeline::Ticket> tickets;
    std::vector<Batch> kept;
    for (std::uint64_t number = 0; number < 60; ++number) {
      tickets.push_back(pipeline.submit(request(number)));
      if (tickets.size() < 6) continue;
      Batch batch = tickets.front().take();
      tickets.pop_front();
      if (number % 5 == 0) kept.push_back(std::move(batch));
    }
    for (std::uint64_t i = 0; i < kept.size(); ++i) check(kept[i], 5 * i);
  }
}

TEST_F(PipelineTest, AWriteIntoADrawnSourceIsNoticed) {
  Index& sources = lists.relations[0].sources;
  for (const std::int64_t seeds : {2, 1000}) {  // Few edges are looked up, and many compared whole.
    const Sample sample = request(0, seeds).sample(default_executor());
    const auto ids = sample.edges[0].ids.span();
    const DrawnEdges drawn = {ids, sample.edges[0].ends.span().first(ids.size()),
                              sample.nodes[0].ids.span()};
    const auto is_current = [&] { return sampler.graph().has_sources(0, sources, drawn); };
    EXPECT_TRUE(is_current());
    for (const std::int64_t edge : {ids.front(), ids.back()}) {
      sources[edge] ^= 1;
      EXPECT_FALSE(is_current());
      sources[edge] ^= 1;
    }
  }
}

TEST_F(PipelineTest, ReleasedMemoryIsUsedAgain) {
  Pipeline pipeline(1, 2);
  std::set<const char*> addresses;
  std::vector<Index> ballast;  // It would take the place of any block that was freed.
  for (int i = 0; i < 20; ++i) {
    addresses.insert(pipeline.submit(request(0)).take().columns[0].data());
    ballast.emplace_back(1000 * kWidth / 2);
  }
  EXPECT_EQ(addresses.size(), 1U);
}

TEST_F(PipelineTest, RoomsAreUsedWhereTheyFit) {
  std::vector<char> ids(8 * kNodes);
  std::vector<char> rows(4 * kWidth * 2 * kNodes);
  std::vector<char> too_small(8);
  BatchRequest wanted = request(1);
  wanted.rooms = {ids, {}, too_small, {}, rows, too_small};
  const Batch batch = Pipeline(1, 2).submit(wanted).take();
  check(batch, 1);
  EXPECT_EQ(batch.sample.nodes[0].ids.block.data(), ids.data());
  EXPECT_EQ(batch.columns[0].data(), rows.data());
  EXPECT_NE(batch.columns[1].data(), too_small.data());
}

TEST_F(PipelineTest, EachLayerIsPlanned) {
  const Batch batch = Pipeline(1, 2).submit(request(1, 1000)).take();
  check(batch, 1, 1000);
  const SampledEdges& edges = batch.sample.edges[0];
  ASSERT_EQ(batch.plans.size(), 2U);
  const Graph& last = batch.plans[0].graph;
  EXPECT_EQ(last.num_targets(), 1000);
  EXPECT_EQ(last.num_sources(), batch.plans[1].graph.num_targets());
  EXPECT_TRUE(last.has_edges({edges.ends.data(), edges.per_hop[0]},
                             {edges.ends.data() + edges.ids.size, edges.per_hop[0]}));
  EXPECT_EQ(batch.plans[1].graph.num_edges(), edges.ids.size);
}

TEST_F(PipelineTest, AnErrorComesInItsTurn) {
  Pipeline pipeline(2, 4);
  Pipeline::Ticket before = pipeline.submit(request(0));
  Pipeline::Ticket bad =
      pipeline.submit({[&](Executor&) { return sample_around(sampler, {-1}, 0); }, slicer});
  Pipeline::Ticket after = pipeline.submit(request(2));
  check(before.take(), 0);
  EXPECT_THROW(bad.take(), std::out_of_range);
  EXPECT_THROW(bad.take(), std::logic_error);
  check(after.take(), 2);
}

TEST_F(PipelineTest, AWaitCanTimeOutAndQueuedWorkIsCancelled) {
  Pipeline pipeline(1, 64);
  std::promise<void> started;
  std::promise<void> go;
  const auto held = [&](Executor& executor) {
    started.set_value();
    go.get_future().wait();
    return request(0).sample(executor);
  };
  Pipeline::Ticket slow = pipeline.submit({held, slicer});
  started.get_future().wait();
  int calls = 0;
  pipeline.submit({[&](Executor&) { return ++calls, Sample(); }, slicer});
  EXPECT_FALSE(slow.take_within(5ms, default_executor()));
  go.set_value();
  check(slow.take(), 0);
  check(pipeline.submit(request(1)).take(), 1);
  EXPECT_EQ(calls, 0);
}

TEST_F(PipelineTest, ConsumersShareAPipelineAndDropTicketsAtWill) {
  Pipeline pipeline(3, 8);
  std::vector<std::jthread> consumers;
  consumers.reserve(3);
  for (std::uint64_t consumer = 0; consumer < 3; ++consumer) {
    consumers.emplace_back([&, consumer] {
      for (std::uint64_t i = 0; i < 40; ++i) {
        const Pipeline::Ticket dropped = pipeline.submit(request(i));
        check(pipeline.submit(request(100 * consumer + i)).take(), 100 * consumer + i);
      }
    });
  }
}

TEST_F(PipelineTest, EdgesAreDrawnStraightIntoTheRoomsThatFit) {
  std::vector<char> ends(16 * 2000);
  std::vector<char> too_small(8 * 300);  // for the second hop
  const std::vector<std::span<char>> rooms = {{}, {}, ends, too_small};
  const Index nodes = random_index(40, kNodes, 1);
  const Seeds seeds = {0, nodes};
  Sample sample = sampler.sample({&seeds, 1}, 1, default_executor(), slicer.edge_rooms(rooms));
  EXPECT_EQ(sample.edges[0].ends.block.data(), ends.data());
  EXPECT_NE(sample.edges[0].ids.block.data(), too_small.data());
  check(slicer.slice(std::move(sample), rooms), 1);
}

TEST_F(PipelineTest, ConsumersGatherWithHelpWhileBatchesArePrepared) {
  const Index ids = random_index(20'000, kNodes, 1);
  const auto consume = [&](Pipeline& pipeline) {
    for (std::int32_t step = 0; step < 10; ++step) {
      Pipeline::Ticket ticket = pipeline.submit(request(step));
      std::vector<std::int32_t> column(features);  // It is gone as soon as the help is over.
      std::vector<std::int32_t> rows(ids.size() * kWidth, -1);
      pipeline.with_help([&](Executor& executor) {
        gather_rows({.data = column.data(), .rows = kNodes, .row_bytes = 4 * kWidth}, ids,
                    reinterpret_cast<char*>(rows.data()), executor);
      });
      column = std::vector<std::int32_t>();
      for (std::size_t i = 0; i < ids.size(); ++i) ASSERT_EQ(rows[i * kWidth], ids[i] * kWidth);
      check(ticket.take(), step);
    }
  };
  for (const int threads : {0, 3}) {
    Pipeline pipeline(threads, 8);
    const std::jthread other(consume, std::ref(pipeline));
    consume(pipeline);
  }
}

TEST(PipelineHelp, AnIdleThreadJoinsTheLoop) {
  std::latch both(2);
  Pipeline(1, 2).with_help([&](Executor& executor) {
    executor.run(
        2, [](void* latch, int) { static_cast<std::latch*>(latch)->arrive_and_wait(); }, &both);
  });
  EXPECT_TRUE(both.try_wait());
}

TEST_F(PipelineTest, AGraphListsTheEdgesIntoNodes) {
  const Index targets = {7, 0, 7, kNodes - 1};
  std::array<Index, 3> expected;
  const auto& relation = lists.relations[0];
  for (const std::int64_t node : targets) {
    for (std::int64_t edge = 0; edge < std::ssize(relation.targets); ++edge) {
      if (relation.targets[edge] != node) continue;
      expected[0].push_back(relation.sources[edge]);
      expected[1].push_back(node);
      expected[2].push_back(edge);
    }
  }
  for (const EdgePart part : {EdgePart::source, EdgePart::target, EdgePart::id}) {
    Index listed;
    sampler.graph().list_edges_into(0, targets, part, listed);
    EXPECT_EQ(listed, expected[static_cast<int>(part)]);
  }
  EXPECT_EQ(sampler.graph().count_edges_into(0, targets), std::ssize(expected[0]));
  EXPECT_THROW(sampler.graph().count_edges_into(0, Index{kNodes}), std::out_of_range);
}

TEST_F(PipelineTest, AShortColumnIsRefused) {
  EXPECT_THROW(gather_rows({.data = features.data(), .rows = 5, .row_bytes = 4}, Index{5}, nullptr),
               std::out_of_range);
  EXPECT_THROW(Slicer(sampler, {{Column::Of::nodes, 0, features.data(), kNodes - 1, 4}}),
               std::invalid_argument);
  EXPECT_THROW(Slicer(sampler, {{Column::Of::edges, 1, features.data(), kNodes, 4}}),
               std::out_of_range);
}

TEST(StreamRows, CopiesAnyWidthToAnyAlignment) {
  std::vector<char> rows(50 * 400);
  std::iota(rows.begin(), rows.end(), 0);
  const std::vector<std::int64_t> ids = random_index(100, 50, 1);
  for (const std::int64_t bytes : {4, 48, 64, 80, 96, 100, 112, 400}) {
    for (const std::int64_t shift : {0, 4, 16}) {
      const auto row = [&](std::int64_t i) { return rows.data() + ids[i] * bytes; };
      AlignedVector<char> expected(shift);
      for (std::int64_t i = 0; i < 100; ++i)
        expected.insert(expected.end(), row(i), row(i) + bytes);
      expected.resize(expected.size() + 16);
      AlignedVector<char> out(expected.size());
      stream_rows(100, bytes, row, out.data() + shift);
      EXPECT_EQ(out, expected);
    }
  }
}

TEST(CoreGauge, PuttingABatchTogetherIsNotTheConsumersWork) {
  CoreGauge gauge(2);
  for (int step = 0; step < 100; ++step) {  // Spinning threads keep both cores busy throughout.
    const auto after = [&](double ms) {
      return Moment{(4 * step + ms) / 1e3, (4 * step + ms) / 500};
    };
    gauge.consumer_returns(after(0));
    gauge.consumer_leaves(after(1));
    gauge.consumer_stays();
    gauge.consumer_leaves(after(3.9));
  }
  EXPECT_EQ(gauge.idle_cores(), 1);
}

TEST(CoreGauge, LeavesTheConsumerTheCoresThatItUses) {
  CoreGauge gauge(4);
  Moment now = {0, 0};
  const auto idle_cores_after = [&](double away, double busy, double waited) {
    for (int step = 0; step * (away + waited) < 1; ++step) {
      gauge.consumer_leaves(now);
      now = {now.wall + away, now.cpu + away * busy};
      gauge.consumer_returns(now);
      now = {now.wall + waited, now.cpu + waited * 4};
    }
    return gauge.idle_cores();
  };
  EXPECT_EQ(idle_cores_after(0.3, 3.8, 0.02), 0);     // a model on the CPU
  EXPECT_EQ(idle_cores_after(0.01, 0.02, 0), 4);      // one that sleeps on an accelerator
  EXPECT_EQ(idle_cores_after(0.01, 1.05, 0.001), 3);  // one that polls it
  EXPECT_EQ(idle_cores_after(0.0001, 4, 0.01), 3);    // next to no work
  EXPECT_EQ(idle_cores_after(0.01, 4, 0.01), 0);
}

}  // namespace
}  // namespace edgewise::testing
