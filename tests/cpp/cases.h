// The cases that both the CPU's kernels and CUDA's are tested on.
#pragma once

#include "support.h"

namespace edgewise::testing {

inline constexpr Reduce kReductions[] = {Reduce::sum, Reduce::mean, Reduce::min, Reduce::max,
                                         Reduce::mul};

inline Index ptr_of(const Index& sorted, std::int64_t groups) {
  Index ptr;
  for (std::int64_t group = 0; group <= groups; ++group) {
    ptr.push_back(std::lower_bound(sorted.begin(), sorted.end(), group) - sorted.begin());
  }
  return ptr;
}

inline Index sorted(Index index) {
  std::sort(index.begin(), index.end());
  return index;
}

struct ReductionCase {
  Index index;
  std::int64_t groups;
  DType dtype;
  std::int64_t width;
  Reduce reduce;
  std::int64_t batch = 1;
};

inline std::vector<ReductionCase> every_width_and_dtype() {
  std::vector<ReductionCase> cases;
  const Index index = random_index(90, 25);
  for (const DType dtype : kDTypes) {
    for (const std::int64_t width : kWidths) {
      for (const Reduce reduce : kReductions) {
        cases.push_back({index, 27, dtype, width, reduce});
        cases.push_back({sorted(index), 27, dtype, width, reduce, 2});
      }
    }
  }
  return cases;
}

/// Rows around the length of a CPU piece, which span many CUDA tiles, and a run of empty ones.
inline std::vector<ReductionCase> hubs() {
  Index index;
  std::int64_t group = 0;
  for (const std::int64_t length : {3, 2047, 2048, 2049, 0, 4097, 6144, 1, 2050}) {
    index.insert(index.end(), length, group);
    group += length == 0 ? 5000 : 1;
  }
  std::vector<ReductionCase> cases;
  for (const Reduce reduce : kReductions) {
    cases.push_back({index, group + 1, DType::float32, 1, reduce, 3});
    cases.push_back({index, group, DType::bfloat16, 5, reduce});
    cases.push_back({{index.rbegin(), index.rend()}, group, DType::float64, 18, reduce});
  }
  return cases;
}

inline std::vector<ReductionCase> many_rows(std::int64_t rows) {
  std::vector<ReductionCase> cases;
  for (const std::int64_t groups : {std::int64_t{3}, rows / 5}) {
    for (const Reduce reduce : {Reduce::mean, Reduce::max}) {
      cases.push_back({random_index(rows, groups), groups, DType::float32, 3, reduce});
      cases.push_back({sorted(random_index(rows, groups)), groups + 2, DType::float16, 2, reduce});
    }
  }
  return cases;
}

struct Problem {
  Problem(GraphSize size, std::int64_t edges, std::int64_t width, std::int64_t heads)
      : size(size),
        width(width),
        heads(heads),
        sources(random_index(edges, size.sources, 3)),
        targets(random_index(edges, size.targets - 1, 4)),
        x(random_values(size.sources * width, 9, 5)),
        weight(heads > 0 ? random_values(edges * heads, 3, 6) : Values()) {}

  /// Calls body(edge, index into x, index into the result, index into weight) for each element.
  template <typename Body>
  void for_each_element(const Body& body) const {
    for (std::int64_t edge = 0; edge < std::ssize(sources); ++edge) {
      for (std::int64_t column = 0; column < width; ++column) {
        body(edge * width + column, sources[edge] * width + column, targets[edge] * width + column,
             edge * heads + column * heads / width);
      }
    }
  }

  Values messages() const {
    Values all(sources.size() * width);
    for_each_element(
        [&](auto i, auto from, auto, auto by) { all[i] = x[from] * (heads > 0 ? weight[by] : 1); });
    return all;
  }

  Values reduced(Reduce reduce) const {
    return reduce_serially(messages(), targets, size.targets, width, reduce).values;
  }

  Graph graph(IndexWidth index_width = IndexWidth::narrowest) const {
    return {sources, targets, size, default_executor(), index_width};
  }

  GraphSize size;
  std::int64_t width;
  std::int64_t heads;
  Index sources;
  Index targets;
  Values x;
  Values weight;
};

inline std::vector<Problem> spmm_of_every_width() {
  std::vector<Problem> problems;
  for (const std::int64_t width : kWidths) {
    for (const std::int64_t heads : {std::int64_t{0}, std::int64_t{1}, width}) {
      problems.push_back({{9, 12}, 50, width, heads});
    }
    problems.push_back({{9, 12}, 50, 3 * width, 3});
  }
  return problems;
}

inline std::vector<std::pair<Problem, DType>> spmm_with_hubs() {
  return {{{{50, 4}, 9000, 70, 2}, DType::float32},
          {{{700, 900}, 9000, 5, 5}, DType::bfloat16},
          {{{5, 3}, 0, 4, 0}, DType::float64}};
}

/// Every term of SpMM's epilogue. One scale serves in all three places.
struct EpilogueCase {
  explicit EpilogueCase(std::int64_t width)
      : problem({10, 10}, 40, width, 1),
        addend(random_values(10 * width, 50, 8)),
        bias(random_values(width, 50, 9)),
        expected(10 * width) {
    const Values messages = problem.messages();
    problem.for_each_element([&](auto i, auto from, auto to, auto) {
      expected[to] += scale[to / width] * scale[from / width] * messages[i];
    });
    for (std::int64_t i = 0; i < 10 * width; ++i) {
      expected[i] += scale[i / width] * problem.x[i] + addend[i] + bias[i % width];
    }
  }

  Problem problem;
  Values scale = random_values(10, 3, 7);
  Values addend;
  Values bias;
  Values expected;
};

/// The gradients of a max. The incoming one is the number of ties, so each winner gets exactly 1.
struct ExtremeCase {
  explicit ExtremeCase(Problem given) : problem(std::move(given)) {
    const Values messages = problem.messages();
    problem.for_each_element([&](auto i, auto from, auto to, auto by) {
      if (messages[i] != result[to]) return;
      ++ties[to];
      grad_x[from] += problem.weight[by];
      grad_weight[by] += problem.x[from];
    });
  }

  static std::vector<ExtremeCase> all() {
    return {ExtremeCase({{9, 12}, 60, 66, 2}), ExtremeCase({{9, 12}, 60, 16, 2}),
            ExtremeCase({{2, 3}, 5000, 3, 1})};
  }

  Problem problem;
  Values result = problem.reduced(Reduce::max);
  Values ties = Values(result.size());
  Values grad_x = Values(problem.x.size());
  Values grad_weight = Values(problem.weight.size());
};

struct SddmmCase {
  explicit SddmmCase(Problem given) : problem(std::move(given)) {
    problem.for_each_element([&](auto i, auto from, auto to, auto by) {
      dots[by] += problem.x[from] * b[to];
      differences[i] = problem.x[from] - b[to];
    });
  }

  static std::vector<SddmmCase> all() {
    std::vector<SddmmCase> cases = {SddmmCase({{90, 700}, 5000, 40, 1})};
    for (const std::int64_t width : kWidths) {
      for (const std::int64_t heads : {1, 2})
        cases.emplace_back(Problem({9, 12}, 80, heads * width, heads));
    }
    return cases;
  }

  Problem problem;
  Values b = random_values(problem.size.targets * problem.width, 9, 10);
  Values dots = Values(problem.sources.size() * problem.heads);
  Values differences = Values(problem.sources.size() * problem.width);
};

}  // namespace edgewise::testing
