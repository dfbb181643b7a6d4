#include "fixture.h"

namespace edgewise::testing {
namespace {

constexpr DType kCudaDTypes[] = {DType::float32, DType::float16, DType::bfloat16};

const float* floats(const Matrix& matrix) { return static_cast<const float*>(matrix.in().data); }
float* writable(Matrix& matrix) { return static_cast<float*>(matrix.out().data); }
Matrix single(const Values& values, std::int64_t width = 1) {
  return {values, DType::float32, width};
}

class CudaKernels : public Cuda {
 protected:
  cuda::PlannedGraph plan_graph(const Problem& problem) {
    const cuda::Ids sources = ids(problem.sources, problem.size.sources);
    const cuda::Ids targets = ids(problem.targets, problem.size.targets);
    const auto edges = std::ssize(problem.sources);
    return {sources, targets, plan(targets, edges, sources), plan(sources, edges, targets)};
  }

  /// float32 stands in for the dtypes that only the CPU has, in a list that has them for variety.
  void check(const ReductionCase& given, cuda::TileShape shape = {}) {
    const auto& [index, groups, listed, width, reduce, batch] = given;
    if (reduce == Reduce::mul) return;
    const DType dtype = is_half(listed) ? listed : DType::float32;
    const auto edges = std::ssize(index);
    const Values values = random_values(edges * width, 100);
    const Matrix src(values, dtype, width);
    const Reduced expected = reduce_serially(values, index, groups, width, reduce);
    const cuda::Messages messages = {src.in().data, dtype, width};
    const bool is_extreme = reduce == Reduce::min || reduce == Reduce::max;
    const Index ptr = ptr_of(index, groups);
    const cuda::Segments segments = std::ranges::is_sorted(index)
                                        ? cuda::Segments{ptr.data(), groups, edges}
                                        : plan(ids(index, groups), edges);
    Matrix out(dtype, groups, width);
    Index arg(expected.arg.size(), -1);
    cuda::reduce(context, segments, messages, {reduce, out.out().data, arg.data()}, shape);
    ASSERT_TRUE(out.matches(expected.values)) << shape.is_parallel << ", " << shape.steps;
    ASSERT_TRUE(!is_extreme || arg == expected.arg);
    held.clear();
  }

  void check(const Problem& problem, DType dtype) {
    const cuda::PlannedGraph graph = plan_graph(problem);
    const Matrix x(problem.x, dtype, problem.width);
    const Matrix weight = single(problem.weight);
    const cuda::Messages messages = {x.in().data, dtype, problem.width,
                                     problem.heads > 0 ? floats(weight) : nullptr,
                                     std::max<std::int64_t>(problem.heads, 1)};
    for (const Reduce reduce : {Reduce::sum, Reduce::mean, Reduce::min, Reduce::max}) {
      Matrix out(dtype, problem.size.targets, problem.width);
      cuda::reduce(context, graph.incoming, messages, {reduce, out.out().data});
      EXPECT_TRUE(out.matches(problem.reduced(reduce))) << problem.heads << " heads";
    }
  }
};

TEST_F(CudaKernels, EveryWidthAndDType) {
  for (const ReductionCase& given : every_width_and_dtype()) {
    if (size_of(given.dtype) < 8) check(given);
  }
}

TEST_F(CudaKernels, Hubs) {
  for (const ReductionCase& given : hubs()) check(given);
}

TEST_F(CudaKernels, ManyRows) {
  for (const ReductionCase& given : many_rows(25'000)) check(given);
}

TEST_F(CudaKernels, EveryTileShape) {
  // Rows that end on and beside the boundaries of runs and tiles, empty ones, and a ragged tail.
  Index index;
  std::int64_t group = 1;
  for (const std::int64_t length : {1, 3, 4, 0, 0, 24, 31, 1, 192, 256, 513, 2, 0, 7, 1100, 5}) {
    index.insert(index.end(), length, group++);
  }
  for (const bool is_parallel : {false, true}) {
    for (const int steps : {1, 2, 4, 8, 16, 32, 64}) {
      for (const std::int64_t width : {1, 2, 3, 7, 12, 35}) {
        if (is_parallel && width > 7 && steps != 2) continue;
        const Reduce reduce = (width + steps / 2) % 2 == 0 ? Reduce::max : Reduce::mean;
        check({index, group + 2, DType::float32, width, reduce}, {is_parallel, steps});
        if (HasFailure()) return;
      }
    }
  }
  check({index, group, DType::float16, 264, Reduce::sum}, {false, 4});
}

TEST_F(CudaKernels, RowsOutsideThePtrAreIgnored) {
  const Matrix src = single(Values(700, 1));
  const Index ptr = {300, 300, 333, 600};
  for (const cuda::TileShape shape : {cuda::TileShape{false, 1}, {false, 8}, {true, 1}}) {
    Matrix out(DType::float32, 3, 1);
    cuda::reduce(context, {ptr.data(), 3, 700}, {floats(src)}, {Reduce::sum, writable(out)}, shape);
    EXPECT_TRUE(out.matches({0, 33, 267}));
  }
}

TEST_F(CudaKernels, TheSameBitsComeInAnyOrderOfBlocks) {
  const Index index = random_index(6000, 5);
  std::vector<float> src(6000 * 8);
  for (std::size_t i = 0; i < src.size(); ++i) src[i] = 1 / static_cast<float>(1 + i % 1009);
  const auto sums = [&] {
    std::vector<float> out(5 * 8);
    cuda::reduce(context, plan(ids(index, 5), 6000), {src.data(), DType::float32, 8},
                 {Reduce::sum, out.data()});
    return out;
  };
  EXPECT_EQ(sums(), sums());
}

TEST_F(CudaKernels, NaNWinsAndInfinityIsKept) {
  const std::vector<float> src = {1, NAN, NAN, 9, -INFINITY, -INFINITY};
  const Index ptr = {0, 4, 6, 6};
  for (const bool is_parallel : {false, true}) {
    std::vector<float> out(3);
    Index arg(3);
    cuda::reduce(context, {ptr.data(), 3, 6}, {src.data()}, {Reduce::max, out.data(), arg.data()},
                 {is_parallel, 1});
    EXPECT_TRUE(std::isnan(out[0]) && out[1] == -INFINITY && out[2] == 0);
    EXPECT_EQ(arg, (Index{1, 4, 6}));
  }
}

TEST_F(CudaKernels, Spmm) {
  for (const Problem& problem : spmm_of_every_width()) {
    for (const DType dtype : kCudaDTypes) check(problem, dtype);
  }
  for (const auto& [problem, dtype] : spmm_with_hubs()) {
    check(problem, is_half(dtype) ? dtype : DType::float32);
  }
}

TEST_F(CudaKernels, SpmmEpilogue) {
  for (const std::int64_t width : {3, 19, 20}) {
    const auto [problem, scale, addend, bias, expected] = EpilogueCase(width);
    const Matrix scales = single(scale);
    for (const DType dtype : kCudaDTypes) {
      Matrix out(dtype, 10, width);
      cuda::reduce(context, plan_graph(problem).incoming,
                   {Matrix(problem.x, dtype, width).in().data, dtype, width,
                    floats(single(problem.weight)), 1, floats(scales), floats(scales)},
                   {Reduce::sum, out.out().data, nullptr, floats(scales),
                    Matrix(addend, dtype, width).in().data, Matrix(bias, dtype, width).in().data});
      EXPECT_TRUE(out.matches(expected));
    }
  }
}

TEST_F(CudaKernels, ExtremeBackward) {
  for (const auto& [problem, result, ties, expected_x, expected_weight] : ExtremeCase::all()) {
    Matrix grad_x(DType::float32, problem.size.sources, problem.width);
    Matrix grad_weight(DType::float32, std::ssize(problem.sources), problem.heads);
    cuda::spmm_extreme_backward(context, plan_graph(problem),
                                {floats(single(problem.x)), DType::float32, problem.width,
                                 floats(single(problem.weight)), problem.heads},
                                floats(single(ties)), floats(single(result)), writable(grad_x),
                                writable(grad_weight));
    EXPECT_TRUE(grad_x.matches(expected_x));
    EXPECT_TRUE(grad_weight.matches(expected_weight));
  }
}

TEST_F(CudaKernels, Sddmm) {
  for (const SddmmCase& given : SddmmCase::all()) {
    const Problem& problem = given.problem;
    const auto edges = std::ssize(problem.sources);
    for (const DType dtype : kCudaDTypes) {
      const auto run = [&](cuda::Pairing op, std::int64_t width) {
        Matrix out(dtype, edges, width);
        cuda::sddmm(context, {edges, problem.width, problem.heads, dtype}, op,
                    {Matrix(problem.x, dtype, problem.width).in().data,
                     {ids(problem.sources, problem.size.sources)}},
                    {Matrix(given.b, dtype, problem.width).in().data,
                     {ids(problem.targets, problem.size.targets)}},
                    out.out().data);
        return out;
      };
      EXPECT_TRUE(run(cuda::Pairing::dot, problem.heads).matches(given.dots));
      EXPECT_TRUE(run(cuda::Pairing::sub, problem.width).matches(given.differences));
    }
  }
}

TEST_F(CudaKernels, SoftmaxAndItsGradient) {
  for (const std::int64_t width : {1, 3, 8}) {
    const Index index = random_index(1500, 4);
    const Values src = random_values(1500 * width, 5);
    const Values grad = random_values(1500 * width, 3, 5);
    const auto row = [&](std::size_t i) { return index[i / width] * width + i % width; };
    Values totals(5 * width);
    Values means(5 * width);
    for (std::size_t i = 0; i < src.size(); ++i) totals[row(i)] += std::exp(src[i]);
    const auto share = [&](std::size_t i) { return std::exp(src[i]) / totals[row(i)]; };
    for (std::size_t i = 0; i < src.size(); ++i) means[row(i)] += share(i) * grad[i];

    const cuda::Segments segments = plan(ids(index, 5), 1500);
    Matrix out(DType::float32, 1500, width);
    Matrix grad_src(DType::float32, 1500, width);
    cuda::softmax(context, segments, {ids(index, 5)}, width, floats(single(src)), writable(out));
    cuda::softmax_backward(context, segments, {ids(index, 5)}, width, floats(single(grad)),
                           floats(out), writable(grad_src));
    for (std::size_t i = 0; i < src.size(); ++i) {
      ASSERT_NEAR(out[i] / share(i), 1, 1e-5);
      ASSERT_NEAR(grad_src[i] / share(i), grad[i] - means[row(i)], 1e-4);
    }
  }
}

TEST_F(CudaKernels, ABadIndexIsRefusedAndTouchesNothingOutside) {
  const Matrix x = single(Values(4, 1));
  Matrix out(DType::float32, 4, 1);
  const cuda::Result result = {Reduce::sum, writable(out)};
  const Index good = {0, 1, 2, 3};
  for (const std::int64_t value : {std::int64_t{-1}, std::int64_t{4}, std::int64_t{1} << 32}) {
    const Index bad = {0, value, 2, 3};
    for (const auto& ends : {std::pair(ids(good, 4), ids(bad, 4)), {ids(bad, 4), ids(good, 4)}}) {
      EXPECT_THROW(plan(ends.first, 4, ends.second), std::out_of_range);
      for (const auto op : {cuda::Pairing::dot, cuda::Pairing::add}) {
        EXPECT_THROW(cuda::sddmm(context, {4}, op, {floats(x), {ends.first}},
                                 {floats(x), {ends.second}}, result.out),
                     std::out_of_range);
      }
    }
  }
  for (const Index& ptr : {Index{0, 3, 2, 4, 4}, Index{0, 1, 2, 3, 5}, Index{-1, 0, 1, 2, 3}}) {
    EXPECT_THROW(cuda::reduce(context, {ptr.data(), 4, 4}, {floats(x)}, result), std::out_of_range);
  }
}

TEST(Emulator, NoticesAThreadThatSkipsABarrier) {
  const auto kernel = [] {
    if (cuda::threadIdx.x != 40) cuda::__syncthreads();
  };
  EXPECT_THROW(cuda::emulator::run_grid(1, 64, kernel), std::logic_error);
}

}  // namespace
}  // namespace edgewise::testing
