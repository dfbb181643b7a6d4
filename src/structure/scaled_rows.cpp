// Gathering and scaling in one pass. The backward pass walks the rows of x, and so writes each of
// their gradients once, while it reads the same rows for the scale's.
#include <algorithm>
#include <array>
#include <numeric>

#include "edgewise/pooling.h"
#include "graph/grouping.h"
#include "graph/index_scan.h"
#include "ops/checks.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

constexpr std::string_view kScaledRows = "scaled_rows";

template <typename Rows>
void check_scaled(const Input& x, Indices index, const Input& scale, const Rows& rows) {
  check_array(kScaledRows, "x", x, {x.dtype, x.rows, x.width});
  check_array(kScaledRows, "scale", scale, {x.dtype, index.size(), 1});
  check_array(kScaledRows, "the result", rows, like(x, index.size()));
}

template <typename T>
void scale_row(const T* row, T scale, std::int64_t width, T* out) {
  for (std::int64_t i = 0; i < width; ++i) out[i] = scale * row[i];
}

/// Separate sums let the compiler use vectors.
template <typename T>
T dot_of_rows(const T* a, const T* b, std::int64_t width) {
  using Lanes [[gnu::vector_size(16), gnu::aligned(alignof(T)), gnu::may_alias]] = T;
  constexpr std::int64_t kLanes = sizeof(Lanes) / sizeof(T);
  Lanes even = {};
  Lanes odd = {};
  std::int64_t i = 0;
  for (; i + 2 * kLanes <= width; i += 2 * kLanes) {
    const auto* left = reinterpret_cast<const Lanes*>(a + i);
    const auto* right = reinterpret_cast<const Lanes*>(b + i);
    even += left[0] * right[0];
    odd += left[1] * right[1];
  }
  T sum = std::inner_product(a + i, a + width, b + i, T{0});
  for (std::int64_t lane = 0; lane < kLanes; ++lane) sum += even[lane] + odd[lane];
  return sum;
}

}  // namespace

void scaled_rows(Input x, Indices index, Input scale, Output out, Executor& executor) {
  check_scaled(x, index, scale, out);
  check_bounds(kScaledRows, "index", index, x.rows, executor);
  with_float(kScaledRows, x.dtype, [&]<typename T>(T) {
    const std::int64_t width = x.width;
    const auto* rows = static_cast<const T*>(x.data);
    parallel_each(executor, index.size(), grain_for(width), [&](std::int64_t i) {
      scale_row(rows + index[i] * width, static_cast<const T*>(scale.data)[i], width,
                static_cast<T*>(out.data) + i * width);
    });
  });
}

void scaled_rows_backward(Input grad, Input x, Indices index, Input scale, Output grad_x,
                          Output grad_scale, Executor& executor) {
  check_scaled(x, index, scale, grad);
  check_array(kScaledRows, "grad_x", grad_x, like(x, x.rows));
  check_array(kScaledRows, "grad_scale", grad_scale, like(scale, scale.rows));
  const Grouping uses = group_by_key(kScaledRows, index, x.rows, std::nullopt, executor);
  const Indices users = uses.items.view();
  with_float(kScaledRows, x.dtype, [&]<typename T>(T) {
    const std::int64_t width = x.width;
    parallel_each(executor, x.rows, grain_for(2 * width), [&](std::int64_t row) {
      const T* values = static_cast<const T*>(x.data) + row * width;
      T* sum = static_cast<T*>(grad_x.data) + row * width;
      const Range places = {uses.offsets[row], uses.offsets[row + 1]};
      if (places.size() == 0) std::fill_n(sum, width, T{0});
      for (std::int64_t place = places.begin; place < places.end; ++place) {
        const std::int64_t user = users.size() == 0 ? place : users[place];
        const T* given = static_cast<const T*>(grad.data) + user * width;
        const T factor = static_cast<const T*>(scale.data)[user];
        static_cast<T*>(grad_scale.data)[user] = dot_of_rows(given, values, width);
        if (place == places.begin) {
          scale_row(given, factor, width, sum);
        } else {
          for (std::int64_t i = 0; i < width; ++i) sum[i] += factor * given[i];
        }
      }
    });
  });
}

}  // namespace edgewise
