#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <memory>

#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "support.h"

namespace edgewise::testing {
namespace {

bool visits_each_once(Executor& executor, std::int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  parallel_each(executor, count, [&](std::int64_t i) { ++visits[i]; });
  return std::all_of(visits.begin(), visits.end(), [](const auto& seen) { return seen == 1; });
}

TEST(ThreadPool, CoversEveryItemEvenWhenNested) {
  ThreadPool pool(4);
  for (std::int64_t count = 0; count < 300; ++count) ASSERT_TRUE(visits_each_once(pool, count));
  parallel_each(pool, 8, [&](std::int64_t) { EXPECT_TRUE(visits_each_once(pool, 100)); });
}

TEST(ThreadPool, RethrowsAndCarriesOn) {
  ThreadPool pool(3);
  const auto fail = [](std::int64_t i) {
    if (i == 77) throw std::domain_error("seventy-seven");
  };
  EXPECT_THROW(parallel_each(pool, 100, fail), std::domain_error);
  EXPECT_TRUE(visits_each_once(pool, 100));
}

TEST(ThreadPool, WorksAndEndsInAForkedChild) {
  auto pool = std::make_unique<ThreadPool>(3);
  ASSERT_TRUE(visits_each_once(*pool, 1000));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool worked = visits_each_once(*pool, 1000);
    pool.reset();
    _exit(worked ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, ResultsDoNotDependOnItsSize) {
  constexpr std::int64_t kRows = 200'000;
  Index index = random_index(kRows, 1000);
  for (std::int64_t i = 0; i < kRows; i += 3) index[i] = 500;
  std::vector<float> src(kRows * 4);
  for (std::size_t i = 0; i < src.size(); ++i) src[i] = std::sin(static_cast<float>(i));
  for (const auto strategy : {ScatterStrategy::push, ScatterStrategy::pull}) {
    const auto run = [&](int threads) {
      ThreadPool pool(threads);
      std::vector<float> out(4000);
      scatter({src.data(), kRows, 4}, index, Reduce::sum, {out.data(), 1000, 4},
              {.strategy = strategy}, pool);
      return out;
    };
    for (const int threads : {2, 7}) EXPECT_TRUE(run(threads) == run(1));
  }
}

TEST(Caches, GrowFromLevelToLevel) {
  EXPECT_GE(first_level_cache_bytes(), 16 << 10);
  EXPECT_GE(second_level_cache_bytes(), first_level_cache_bytes());
  EXPECT_GE(last_level_cache_bytes(), second_level_cache_bytes());
}

TEST(Isa, RefusesWhatIsNotAvailable) {
  EXPECT_THROW(set_isa("mmx"), std::invalid_argument);
  EXPECT_EQ(active_isa(), available_isas().front());
}

}  // namespace
}  // namespace edgewise::testing
