// What the tests of the emulated kernels share.
#pragma once

#include <deque>

#include "../cpp/cases.h"
#include "kernels/cuda/platform.h"

namespace edgewise::testing {

inline cuda::Ids ids(const Index& index, std::int64_t bound) { return {index.data(), true, bound}; }

class Cuda : public ::testing::Test {
 protected:
  std::int32_t* numbers(std::int64_t count) { return context.workspace<std::int32_t>(count); }

  cuda::EdgeCopy new_copy(std::int64_t edges, bool has_sources = true) {
    return {numbers(edges), has_sources ? numbers(edges) : nullptr};
  }

  cuda::Plan new_plan(std::int64_t rows, std::int64_t edges, bool has_sources = true) {
    const cuda::EdgeCopy sorted = new_copy(edges, has_sources);
    return {context.workspace<std::int64_t>(rows + 1),
            rows,
            edges,
            numbers(edges),
            sorted.targets,
            sorted.sources,
            has_sources ? numbers(rows) : nullptr};
  }

  cuda::Segments plan(cuda::Ids targets, std::int64_t edges, cuda::Ids sources = {}) {
    const bool has_sources = sources.data != nullptr;
    const cuda::Plan made = new_plan(targets.bound, edges, has_sources);
    cuda::plan(context, {{targets}, sources, edges}, new_copy(edges, has_sources), {}, made);
    return {made.ptr, made.rows, edges, made.order, made.owners, made.sources};
  }

  // Each piece of workspace is its own allocation, full of rubbish, for the sanitizer's sake.
  std::deque<std::vector<char>> held;
  cuda::Context context = {nullptr,
                           [this](auto bytes) { return held.emplace_back(bytes, '\x7f').data(); }};
};

}  // namespace edgewise::testing
