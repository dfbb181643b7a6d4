// Single passes over a list of indices.
#pragma once

#include <cstdint>
#include <string_view>

#include "edgewise/array.h"
#include "edgewise/executor.h"

namespace edgewise {

struct IndexRange {
  std::int64_t min = 0;
  std::int64_t max = -1;
};

/// The least and greatest entry; {0, -1} for an empty list.
IndexRange find_range(Indices index, Executor& executor);

/// Whether the entries are non-negative and never decrease. Unsorted input is refused early.
bool is_ascending(Indices index, Executor& executor);

/// Throws std::out_of_range, naming the first entry outside [0, bound), if there is one.
void check_bounds(std::string_view op, std::string_view name, Indices index, std::int64_t bound,
                  Executor& executor);

/// Throws std::invalid_argument unless `ptr` ascends from 0 or more to at most `rows`.
void check_ptr(std::string_view op, Indices ptr, std::int64_t rows, Executor& executor);

/// A word whose sign bit is set if `value` lies outside [0, bound). OR-ing these vectorises even
/// where the processor has no 64-bit comparison.
constexpr std::uint64_t outside_bit(std::int64_t value, std::int64_t bound) {
  const auto bits = static_cast<std::uint64_t>(value);
  return bits | (static_cast<std::uint64_t>(bound - 1) - bits);
}

constexpr bool has_sign_bit(std::uint64_t word) { return (word >> 63) != 0; }

}  // namespace edgewise
