#pragma once

#include "passes/schedule.h"

namespace edgewise::passes {

/// Runs a checked pass's program on every edge, and completes its outputs.
void run_in_waves(const Pass& pass, const Schedule& schedule, DType dtype, Executor& executor);

}  // namespace edgewise::passes
