// The fused kernels against plain loops in double, and their gradients against differences.
#include <map>
#include <random>

#include "fixture.h"

namespace edgewise::testing {
namespace {

using Arrays = std::map<std::string, Values>;

class CudaFused : public Cuda {
 protected:
  static constexpr std::int64_t kSources = 23;
  static constexpr std::int64_t kTargets = 19;
  static constexpr std::int64_t kEdges = 700;

  CudaFused() {
    // A hub that spans tiles, and a target with no edge.
    for (std::size_t i = 0; i < targets.size(); i += 7) std::fill_n(&targets[i], 6, 3);
    incoming = plan(ids(targets, kTargets), kEdges, ids(sources, kSources));
    outgoing = plan(ids(sources, kSources), kEdges, ids(targets, kTargets));
  }

  Values drawn(std::int64_t count) {
    Values values(count);
    for (double& value : values) value = std::normal_distribution<float>()(random);
    return values;
  }

  float* on_device(const Values& values) {
    if (values.empty()) return nullptr;
    auto* floats = context.workspace<float>(std::ssize(values));
    std::ranges::transform(values, floats, [](double value) { return static_cast<float>(value); });
    return floats;
  }

  std::map<std::string, float*> on_device(const Arrays& arrays) {
    std::map<std::string, float*> found;
    for (const auto& [name, values] : arrays) found[name] = on_device(values);
    return found;
  }

  static void expect_near(const float* found, const Values& expected) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(found[i], expected[i], 1e-4 * (1 + std::abs(expected[i]))) << i;
    }
  }

  /// `gradients` are those of forward(inputs) . grad.
  void expect_slopes(const Arrays& inputs, const std::function<Values(Arrays)>& forward,
                     const Values& grad, const std::map<std::string, float*>& gradients) {
    constexpr double kStep = 1e-8;
    const Values before = forward(inputs);
    for (const auto& [name, values] : inputs) {
      const Values direction = drawn(std::ssize(values));
      Arrays moved = inputs;
      double slope = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        moved[name][i] += kStep * direction[i];
        slope += direction[i] * gradients.at(name)[i];
      }
      const Values after = forward(moved);
      double expected = 0;
      for (std::size_t i = 0; i < grad.size(); ++i) expected += (after[i] - before[i]) * grad[i];
      EXPECT_NEAR(slope, expected / kStep, 1e-3 * (1 + std::abs(slope))) << name;
    }
  }

  /// The output, followed by the weights.
  Values attend(Score score, std::int64_t heads, std::int64_t columns, Arrays given) const {
    const std::int64_t keys = score == Score::gat ? 1 : columns;
    const auto of_edge = [&](std::int64_t at) {
      return given["edge"].empty() ? 0 : given["edge"][at];
    };
    Values weights(kEdges * heads);
    Values totals(kTargets * heads);
    Values out(kTargets * heads * columns);
    for (std::int64_t item = 0; item < kEdges * heads; ++item) {
      const std::int64_t head = item % heads;
      const std::int64_t target = targets[item / heads] * heads + head;
      for (std::int64_t i = 0; i < keys; ++i) {
        const double own = given["query"][target * keys + i];
        const double key = given["key"][(sources[item / heads] * heads + head) * keys + i] +
                           of_edge(item * keys + i);
        const double factor = score == Score::gatv2 ? given["vector"][head * keys + i] : 1;
        weights[item] +=
            score == Score::dot ? own * key / 4 : factor * std::max(own + key, (own + key) / 4);
      }
      totals[target] += weights[item] = std::exp(weights[item]);
    }
    for (std::int64_t item = 0; item < kEdges * heads; ++item) {
      const std::int64_t target = targets[item / heads] * heads + item % heads;
      const std::int64_t source = sources[item / heads] * heads + item % heads;
      weights[item] /= totals[target];
      for (std::int64_t i = 0; i < columns; ++i) {
        const double added = score == Score::dot ? of_edge(item * columns + i) : 0;
        out[target * columns + i] += weights[item] * (given["value"][source * columns + i] + added);
      }
    }
    out.insert(out.end(), weights.begin(), weights.end());
    return out;
  }

  void check_attention(Score score, std::int64_t heads, std::int64_t columns, bool has_edge) {
    const std::int64_t width = heads * columns;
    const std::int64_t keys = score == Score::gat ? heads : width;
    const std::int64_t vector = score == Score::gatv2 ? width : 0;
    const Arrays inputs = {{"query", drawn(kTargets * keys)},
                           {"key", drawn(kSources * keys)},
                           {"value", drawn(kSources * width)},
                           {"edge", drawn(has_edge ? kEdges * keys : 0)},
                           {"vector", drawn(vector)}};
    const auto forward = [&](const Arrays& given) { return attend(score, heads, columns, given); };
    const Values expected = forward(inputs);
    auto in = on_device(inputs);
    const cuda::Attention given = {incoming,   score,        heads,     keys,
                                   width,      in["query"],  in["key"], in["value"],
                                   in["edge"], in["vector"], 0.25};
    auto* out = context.workspace<float>(std::ssize(expected));
    const cuda::Attended result = {out, context.workspace<float>(2 * kTargets * heads),
                                   out + kTargets * width};
    cuda::attention(context, given, result);
    expect_near(out, expected);

    const Values grad = drawn(std::ssize(expected));
    const float* pulls = on_device(grad);
    auto found = on_device(inputs);
    float* terms = on_device(drawn(kTargets * vector));
    cuda::attention_backward(context, given, outgoing, result, pulls, pulls + kTargets * width,
                             {found["query"], found["key"], found["value"], found["edge"], terms});
    add_rows(terms, kTargets, vector, found["vector"]);
    expect_slopes(inputs, forward, grad, found);
  }

  static void add_rows(const float* rows, std::int64_t count, std::int64_t width, float* out) {
    std::fill_n(out, width, 0);
    for (std::int64_t i = 0; i < count * width; ++i) out[i % width] += rows[i];
  }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  std::mt19937 random{1};
  Index sources = random_index(kEdges, kSources);
  Index targets = random_index(kEdges, kTargets - 1);
  cuda::Segments incoming;
  cuda::Segments outgoing;
};

TEST_F(CudaFused, Attention) {
  const std::pair<std::int64_t, std::int64_t> shapes[] = {{1, 1}, {2, 3}, {3, 4}, {2, 16}, {1, 9}};
  bool has_edge = false;
  for (const auto& [heads, columns] : shapes) {
    for (const Score score : {Score::gat, Score::gatv2, Score::dot}) {
      SCOPED_TRACE(::testing::Message() << heads << " by " << columns << ", " << int(score));
      check_attention(score, heads, columns, has_edge = !has_edge);
    }
  }
}

TEST_F(CudaFused, RectifiedSum) {
  for (const std::int64_t width : {3, 12}) {
    const Arrays inputs = {{"x", drawn(kSources * width)}, {"edge", drawn(kEdges * width)}};
    const auto forward = [&](Arrays given) {
      Values out(kTargets * width);
      for (std::int64_t i = 0; i < kEdges * width; ++i) {
        const double sum = given["x"][sources[i / width] * width + i % width] + given["edge"][i];
        out[targets[i / width] * width + i % width] += std::max(sum, 0.0);
      }
      return out;
    };
    auto in = on_device(inputs);
    auto found = on_device(inputs);
    const Values grad = drawn(kTargets * width);
    auto* out = context.workspace<float>(kTargets * width);
    cuda::rectified_sum(context, incoming, width, in["x"], in["edge"], out);
    expect_near(out, forward(inputs));
    cuda::rectified_sum_backward(context, outgoing, width, in["x"], in["edge"], on_device(grad),
                                 found["x"], found["edge"]);
    expect_slopes(inputs, forward, grad, found);
  }
}

TEST_F(CudaFused, HeadScores) {
  constexpr std::int64_t kHeads = 3;
  constexpr std::int64_t kRuns = 4;
  for (const std::int64_t columns : {1, 5, 16}) {
    const std::int64_t width = kHeads * columns;
    const Arrays inputs = {{"x", drawn(kSources * width)}, {"vectors", drawn(2 * width)}};
    const auto forward = [&](Arrays given) {
      Values out(2 * kSources * kHeads);
      for (std::int64_t i = 0; i < 2 * kSources * width; ++i) {
        out[i / columns] += given["x"][i % (kSources * width)] *
                            given["vectors"][i / (kSources * width) * width + i % width];
      }
      return out;
    };
    auto in = on_device(inputs);
    auto found = on_device(inputs);
    const Values grad = drawn(2 * kSources * kHeads);
    const cuda::EdgeRows shape = {kSources, width, kHeads};
    auto* out = context.workspace<float>(std::ssize(grad));
    auto* terms = context.workspace<float>(kRuns * 2 * width);
    cuda::head_scores(context, shape, 2, in["x"], in["vectors"], out);
    expect_near(out, forward(inputs));
    cuda::head_scores_backward(context, shape, 2, in["x"], in["vectors"], on_device(grad),
                               found["x"], kRuns, terms);
    add_rows(terms, kRuns, 2 * width, found["vectors"]);
    expect_slopes(inputs, forward, grad, found);
  }
}

}  // namespace
}  // namespace edgewise::testing
