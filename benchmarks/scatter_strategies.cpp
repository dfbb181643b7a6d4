// Times unsorted scatter by pushing and by pulling, beside the automatic choice. The rule in
// src/ops/push_scatter.cpp is fitted to this table.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "edgewise/edgewise.h"

namespace {

using edgewise::ScatterStrategy;

template <typename Function>
double median_microseconds(std::int64_t repeats, const Function& function) {
  std::vector<double> times;
  for (std::int64_t i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    function();
    const auto time = std::chrono::steady_clock::now() - start;
    times.push_back(std::chrono::duration<double, std::micro>(time).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

/// Returns the automatic choice's time over the better strategy's.
double compare(std::int64_t edges, std::int64_t degree, std::int64_t width) {
  const std::int64_t groups = edges / degree;
  std::mt19937_64 random(edges);
  std::vector<std::int64_t> index(edges);
  for (std::int64_t& group : index) group = static_cast<std::int64_t>(random() % groups);
  const std::vector<float> src(edges * width, 1);
  std::vector<float> out(groups * width);
  const auto time = [&](ScatterStrategy strategy) {
    return median_microseconds(5 + 2'000'000 / edges, [&] {
      edgewise::scatter({src.data(), edges, width}, index, edgewise::Reduce::sum,
                        {out.data(), groups, width}, {.strategy = strategy});
    });
  };
  const double push = time(ScatterStrategy::push);
  const double pull = time(ScatterStrategy::pull);
  const double chosen = time(ScatterStrategy::automatic);
  std::printf("%9ld %6ld %5ld %9.0f %9.0f %9.0f\n", static_cast<long>(edges),
              static_cast<long>(degree), static_cast<long>(width), push, pull, chosen);
  return chosen / std::min(push, pull);
}

}  // namespace

int main() {
  std::printf("    edges degree width   push us   pull us   auto us\n");
  double log_sum = 0;
  int cases = 0;
  for (const std::int64_t edges : {10'000, 300'000, 3'000'000, 20'000'000}) {
    for (const std::int64_t degree : {1, 4, 16, 128}) {
      for (const std::int64_t width : {1, 4, 8, 16}) {
        log_sum += std::log(compare(edges, degree, width));
        ++cases;
      }
    }
  }
  std::printf("automatic / better, geometric mean: %.2f\n", std::exp(log_sum / cases));
}
