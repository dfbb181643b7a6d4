// Each fused op against a serial oracle, and its gradients against the oracle's difference
// quotient.
#include <functional>
#include <numeric>

#include "edgewise/shared_attention.h"
#include "support.h"

namespace edgewise::testing {
namespace {

constexpr std::int64_t kSources = 30;
constexpr std::int64_t kTargets = 20;
constexpr std::int64_t kEdges = 2600;
constexpr std::int64_t kEdgeInputs = 3;

using Arrays = std::vector<Values>;

Values random_reals(std::int64_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
  return values;
}

Input in(const Values& values, std::int64_t rows) {
  return {values.data(), rows, std::ssize(values) / rows};
}

Output out(Values& values, std::int64_t rows) {
  return {values.data(), rows, std::ssize(values) / rows};
}

void expect_close(const Values& actual, const Values& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], 1e-9) << i;
}

/// Compares each gradient, along one random direction, with the slope of grad . function(inputs).
void expect_gradients(const std::function<Values(const Arrays&)>& function, const Arrays& inputs,
                      const Values& grad, const Arrays& gradients) {
  constexpr double kStep = 1e-8;
  for (std::size_t which = 0; which < inputs.size(); ++which) {
    const Values direction = random_reals(std::ssize(inputs[which]), 99);
    const auto loss_at = [&](double step) {
      Arrays moved = inputs;
      for (std::size_t i = 0; i < direction.size(); ++i) moved[which][i] += step * direction[i];
      return std::inner_product(grad.begin(), grad.end(), function(moved).begin(), 0.0);
    };
    if (direction.empty()) continue;
    const double slope = (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
    EXPECT_NEAR(
        std::inner_product(direction.begin(), direction.end(), gradients[which].begin(), 0.0),
        slope, 1e-3 * (1 + std::abs(slope)))
        << "input " << which;
  }
}

/// The last node on each side has no edges, and each side has a hub.
class Fused : public EachIsa {
 protected:
  static Index with_hub(std::int64_t nodes, std::int64_t first) {
    Index ends = random_index(kEdges, nodes - 1, nodes);
    std::fill_n(ends.begin() + first, 2100, 2);
    return ends;
  }

  static Values projected(const Values& features, const Values& projection) {
    if (projection.empty()) return features;
    const std::int64_t width = std::ssize(projection) / kEdgeInputs;
    Values rows(kEdges * width);
    for (std::int64_t at = 0; at < std::ssize(rows); ++at) {
      for (std::int64_t i = 0; i < kEdgeInputs; ++i) {
        rows[at] += features[at / width * kEdgeInputs + i] * projection[i * width + at % width];
      }
    }
    return rows;
  }

  Values softmax_serially(Values scores, std::int64_t width) const {
    for (double& score : scores) score = std::exp(score);
    const Values totals = reduce_serially(scores, targets, kTargets, width, Reduce::sum).values;
    for (std::int64_t at = 0; at < std::ssize(scores); ++at) {
      scores[at] /= totals[targets[at / width] * width + at % width];
    }
    return scores;
  }

  static Values rows_at(const Values& matrix, const Index& index, std::int64_t width) {
    Values rows;
    for (const std::int64_t row : index) {
      rows.insert(rows.end(), &matrix[row * width], &matrix[row * width] + width);
    }
    return rows;
  }

  /// Takes query, key, value, edge features, projection and vector.
  Values attend_serially(Score score, std::int64_t heads, const Arrays& given) const {
    const std::int64_t width = std::ssize(given[1]) / kSources;
    const std::int64_t value_width = std::ssize(given[2]) / kSources;
    const Values edge = projected(given[3], given[4]);
    const Values queries = rows_at(given[0], targets, width);
    const Values keys = rows_at(given[1], sources, width);
    Values scores(kEdges * heads);
    for (std::int64_t at = 0; at < std::ssize(keys); ++at) {
      const double sum = queries[at] + keys[at] + edge[at];
      const double rectified =
          std::max(sum, 0.2 * sum) * (given[5].empty() ? 1 : given[5][at % width]);
      scores[at / (width / heads)] +=
          score == Score::dot ? 0.5 * queries[at] * (keys[at] + edge[at]) : rectified;
    }
    const Values weights = softmax_serially(scores, heads);
    Values messages = rows_at(given[2], sources, value_width);
    for (std::int64_t at = 0; at < std::ssize(messages); ++at) {
      if (score == Score::dot) messages[at] += edge[at];
      messages[at] *= weights[at / (value_width / heads)];
    }
    return reduce_serially(messages, targets, kTargets, value_width, Reduce::sum).values;
  }

  void check_attention(Score score, std::int64_t heads, std::int64_t columns,
                       IndexWidth indices) const {
    const bool is_gat = score == Score::gat;
    const std::int64_t width = is_gat ? heads : heads * columns;
    const Arrays given = {random_reals(kTargets * width, 1),
                          random_reals(kSources * width, 2),
                          random_reals(kSources * heads * columns, 3),
                          random_reals(kEdges * (is_gat ? heads : kEdgeInputs), 4),
                          random_reals(is_gat ? 0 : kEdgeInputs * width, 5),
                          random_reals(score == Score::gatv2 ? width : 0, 6)};
    Arrays grads = given;
    Attention op = {score,
                    heads,
                    in(given[0], kTargets),
                    in(given[1], kSources),
                    in(given[2], kSources),
                    EdgeFeatures{in(given[3], kEdges)}};
    AttentionGradients wanted = {out(grads[0], kTargets),
                                 out(grads[1], kSources),
                                 out(grads[2], kSources),
                                 {out(grads[3], kEdges)}};
    op.scale = 0.5;
    if (!is_gat) {
      op.edge->projection = in(given[4], kEdgeInputs);
      wanted.edge.projection = out(grads[4], kEdgeInputs);
    }
    if (score == Score::gatv2) {
      op.vector = in(given[5], 1);
      wanted.vector = out(grads[5], 1);
    }
    const Graph planned(sources, targets, {kSources, kTargets}, default_executor(), indices);
    const Values grad = random_reals(kTargets * heads * columns, 7);
    Values result = grad;
    Values normalizers(kTargets * 2 * heads);
    Values weights(kEdges * heads);
    attention(planned, op,
              {out(result, kTargets), out(normalizers, kTargets), out(weights, kEdges)});
    const auto oracle = [&](const Arrays& inputs) { return attend_serially(score, heads, inputs); };
    expect_close(result, oracle(given));
    expect_close(softmax_serially(Values(weights.size()), heads),
                 rows_at(reduce_serially(weights, targets, kTargets, heads, Reduce::mean).values,
                         targets, heads));
    attention_backward(planned, op, {in(result, kTargets), in(normalizers, kTargets)},
                       in(grad, kTargets), std::nullopt, wanted);
    expect_gradients(oracle, given, grad, grads);
  }

  const Index sources = with_hub(kSources, 0);
  const Index targets = with_hub(kTargets, 400);
  const Graph graph = {sources, targets, {kSources, kTargets}};
};

TEST_P(Fused, Attention) {
  for (const Score score : {Score::gat, Score::gatv2, Score::dot}) {
    check_attention(score, 1, 1, IndexWidth::narrowest);
    check_attention(score, 5, 3, IndexWidth::wide);
    check_attention(score, 3, 11, IndexWidth::narrowest);
  }
}

TEST_P(Fused, SharedAttention) {
  constexpr std::int64_t kHeads = 3;
  constexpr std::int64_t kWidth = 11;
  const auto oracle = [&](Arrays inputs) {
    Index copies(kSources * kHeads);
    for (std::int64_t i = 0; i < std::ssize(copies); ++i) copies[i] = i / kHeads;
    inputs[2] = rows_at(inputs[2], copies, kWidth);
    inputs.resize(6);
    Index by_head(kHeads * kTargets);
    for (std::int64_t i = 0; i < std::ssize(by_head); ++i) {
      by_head[i] = i % kTargets * kHeads + i / kTargets;
    }
    return rows_at(attend_serially(Score::gat, kHeads, inputs), by_head, kWidth);
  };
  const Arrays given = {random_reals(kTargets * kHeads, 1), random_reals(kSources * kHeads, 2),
                        random_reals(kSources * kWidth, 3), random_reals(kEdges * kHeads, 4)};
  PartialAttention op = {{Score::gat, kHeads, in(given[0], kTargets), in(given[1], kSources),
                          in(given[2], kSources), EdgeFeatures{in(given[3], kEdges)}}};
  const Values grad = random_reals(kHeads * kTargets * kWidth, 5);
  Values result = grad;
  Values normalizers(kTargets * 2 * kHeads);
  Arrays grads = given;
  const Output by_head(result.data(), kTargets, kWidth, kHeads);
  shared_attention(graph, op, by_head, out(normalizers, kTargets));
  expect_close(result, oracle(given));
  shared_attention_backward(graph, op, in(normalizers, kTargets),
                            {grad.data(), kTargets, kWidth, kHeads},
                            {out(grads[0], kTargets), out(grads[1], kSources),
                             out(grads[2], kSources), out(grads[3], kEdges)});
  expect_gradients(oracle, given, grad, grads);
  op.edge_ids = std::span(sources).first(5);
  EXPECT_THROW(shared_attention(graph, op, by_head, out(normalizers, kTargets)),
               std::invalid_argument);
}

TEST_P(Fused, HeadScores) {
  constexpr std::int64_t kHeads = 3;
  constexpr std::int64_t kWidth = 15;
  const Arrays given = {random_reals(kEdges * kWidth, 1), random_reals(2 * kWidth, 2)};
  const auto oracle = [](const Arrays& inputs) {
    Values scores(2 * kEdges * kHeads);
    for (std::int64_t at = 0; at < 2 * kEdges * kWidth; ++at) {
      const double factor = inputs[1][at / (kEdges * kWidth) * kWidth + at % kWidth];
      scores[at / (kWidth / kHeads)] += inputs[0][at % (kEdges * kWidth)] * factor;
    }
    return scores;
  };
  const Values grad = random_reals(2 * kEdges * kHeads, 3);
  Values result = grad;
  Arrays grads = given;
  head_scores(in(given[0], kEdges), in(given[1], 2), {result.data(), kEdges, kHeads, 2});
  expect_close(result, oracle(given));
  head_scores_backward({grad.data(), kEdges, kHeads, 2}, in(given[0], kEdges), in(given[1], 2),
                       out(grads[0], kEdges), out(grads[1], 2));
  expect_gradients(oracle, given, grad, grads);
}

TEST_P(Fused, RectifiedSum) {
  constexpr std::int64_t kWidth = 11;
  const Arrays given = {random_reals(kSources * kWidth, 1), random_reals(kEdges * kEdgeInputs, 2),
                        random_reals(kEdgeInputs * kWidth, 3)};
  const auto oracle = [&](const Arrays& inputs) {
    Values messages = rows_at(inputs[0], sources, kWidth);
    std::ranges::transform(messages, projected(inputs[1], inputs[2]), messages.begin(),
                           [](double x, double edge) { return std::max(x + edge, 0.0); });
    return reduce_serially(messages, targets, kTargets, kWidth, Reduce::sum).values;
  };
  const EdgeFeatures edge = {in(given[1], kEdges), in(given[2], kEdgeInputs)};
  const Values grad = random_reals(kTargets * kWidth, 4);
  Values result = grad;
  Arrays grads = given;
  rectified_sum(graph, in(given[0], kSources), edge, out(result, kTargets));
  expect_close(result, oracle(given));
  rectified_sum_backward(graph, in(grad, kTargets), in(given[0], kSources), edge,
                         out(grads[0], kSources),
                         {out(grads[1], kEdges), out(grads[2], kEdgeInputs)});
  expect_gradients(oracle, given, grad, grads);
}

TEST_P(Fused, Summary) {
  constexpr std::int64_t kWidth = 11;
  const auto oracle = [&](const Arrays& inputs) {
    const Values messages = rows_at(inputs[0], sources, kWidth);
    const auto reduced = [&](const Values& rows, Reduce how) {
      return reduce_serially(rows, targets, kTargets, kWidth, how).values;
    };
    Values squares = rows_at(reduced(messages, Reduce::mean), targets, kWidth);
    std::ranges::transform(messages, squares, squares.begin(),
                           [](double x, double mean) { return (x - mean) * (x - mean); });
    Values all = reduced(messages, Reduce::sum);
    for (const Values& part : {reduced(squares, Reduce::sum), reduced(messages, Reduce::min),
                               reduced(messages, Reduce::max)}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  };
  const Arrays given = {random_reals(kSources * kWidth, 1)};
  const Values grad = random_reals(4 * kTargets * kWidth, 2);
  Values all(6 * kTargets * kWidth);
  const auto part = [&](std::int64_t i) {
    return Output(&all[i * kTargets * kWidth], kTargets, kWidth);
  };
  const auto of = [](const Values& values, std::int64_t i) {
    return Input(&values[i * kTargets * kWidth], kTargets, kWidth);
  };
  summarize(graph, in(given[0], kSources), {part(0), part(1), part(2), part(3), part(4), part(5)});
  expect_close({all.begin(), all.begin() + std::ssize(grad)}, oracle(given));
  Arrays grads = given;
  summarize_backward(graph, in(given[0], kSources),
                     {of(all, 0), {}, of(all, 2), of(all, 3), of(all, 4), of(all, 5)},
                     {of(grad, 0), of(grad, 1), of(grad, 2), of(grad, 3)}, out(grads[0], kSources));
  expect_gradients(oracle, given, grad, grads);
}

TEST_P(Fused, Softmax) {
  for (const std::int64_t width : {1, 3, 4, 19}) {
    const Arrays given = {random_reals(kEdges * width, 1)};
    const Values grad = random_reals(kEdges * width, 2);
    Values result = grad;
    Arrays grads = given;
    const auto oracle = [&](const Arrays& inputs) { return softmax_serially(inputs[0], width); };
    softmax(in(given[0], kEdges), Groups::by_index(targets), kTargets, out(result, kEdges));
    expect_close(result, oracle(given));
    softmax_backward(in(grad, kEdges), in(result, kEdges), Groups::by_index(targets), kTargets,
                     out(grads[0], kEdges));
    expect_gradients(oracle, given, grad, grads);

    const Indices ids = graph.sorted_edge_ids();
    Index order(kEdges);
    for (std::int64_t i = 0; i < kEdges; ++i) order[i] = ids[i];
    Values sorted_result = grad;
    softmax(in(rows_at(given[0], order, width), kEdges), Groups::by_ptr(graph.offsets()), kTargets,
            out(sorted_result, kEdges));
    expect_close(sorted_result, rows_at(result, order, width));
  }
}

TEST_P(Fused, BadArgumentsThrowAndWriteNothing) {
  const Values x = random_reals(kSources * 4, 1);
  const Values untouched(kTargets * 4, 7);
  Values result = untouched;
  Values normalizers(kTargets * 4);
  const Attention good = {Score::dot, 2, in(untouched, kTargets), in(x, kSources), in(x, kSources)};
  const std::function<void(Attention&)> faults[] = {
      [](Attention& op) { op.heads = 3; },
      [](Attention& op) { op.heads = 0; },
      [](Attention& op) { op.key.rows = 1; },
      [](Attention& op) { op.value.dtype = DType::float16; },
      [](Attention& op) { op.score = Score::gat; },
      [](Attention& op) { op.score = Score::gatv2; },
      [](Attention& op) { op.edge = EdgeFeatures{op.key}; },
      [](Attention& op) { op.dropout = -1; }};
  for (const auto& spoil : faults) {
    Attention op = good;
    spoil(op);
    EXPECT_THROW(attention(graph, op, {out(result, kTargets), out(normalizers, kTargets)}),
                 std::invalid_argument);
  }
  EXPECT_THROW(softmax(in(untouched, kTargets), Groups::by_index(Index(kTargets, 5)), 5,
                       out(result, kTargets)),
               std::out_of_range);
  EXPECT_EQ(result, untouched);
}

INSTANTIATE_TEST_SUITE_P(Isas, Fused, ::testing::ValuesIn(available_isas()));

}  // namespace
}  // namespace edgewise::testing
