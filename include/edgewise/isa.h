// The instruction set that the CPU kernels use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace edgewise {

/// The builds that this processor can run, best first, of "avx512", "avx2", "neon" and "baseline".
std::vector<std::string> available_isas();

/// The best available one, unless `set_isa` or the EDGEWISE_ISA variable chose another.
std::string active_isa();

/// Throws std::invalid_argument unless `name` is available. Call it while no op is running.
void set_isa(std::string_view name);

}  // namespace edgewise
