// Products with a dense matrix that is mostly zero, such as bags of words or one-hot rows.
#pragma once

#include <cstdint>
#include <optional>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/sparse.h"

namespace edgewise {

/// A matrix is mostly zero if no more than one element in this many is anything else.
constexpr std::int64_t kZeroRatio = 16;

/// A guess from a few hundred floats, at places that depend on the size alone.
bool looks_mostly_zero(Input x);

/// The entries of a float32 or float64 matrix that are not 0, with 32-bit columns. Returns false,
/// having allocated nothing, unless it is mostly zero.
bool find_nonzeros(Input x, const NewPattern& out, const Result& values,
                   Executor& executor = default_executor());

/// Whether `found`, which `find_nonzeros` gave for some matrix, is right for `x`. It reads all of
/// `x` too, but in about half the time.
bool has_nonzeros(Input x, const SparseMatrix& found, Executor& executor = default_executor());

/// How the weights of a linear map are stored.
enum class WeightRows : std::uint8_t { inputs, outputs };

/// out = x @ weight + bias. Returns false, with `out` unwritten, if a weight is not finite: the
/// zeros that are left out would then have given NaN.
bool nonzero_product(const SparseMatrix& x, Input weight, WeightRows layout,
                     std::optional<Input> bias, Output out,
                     Executor& executor = default_executor());

/// The gradient of the weight, given x's transpose and the gradient of `out`. Likewise false if
/// that is not finite.
bool nonzero_product_gradient(const SparseMatrix& transposed, Input grad, WeightRows layout,
                              Output grad_weight, Executor& executor = default_executor());

}  // namespace edgewise
