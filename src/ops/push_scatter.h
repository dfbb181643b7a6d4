// Scatter without a sort, for narrow rows.
#pragma once

#include "edgewise/reduce.h"

namespace edgewise {

/// Whether pushing beats sorting for this shape.
bool push_pays(const Input& src, std::int64_t groups);

/// Returns false, having written nothing, if there is no push kernel for this case, if an index is
/// out of range, or if the data needs the sorting path.
bool try_push_scatter(const Input& src, Indices index, Reduce reduce, const Output& out,
                      Executor& executor);

}  // namespace edgewise
