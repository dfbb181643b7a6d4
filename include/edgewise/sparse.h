// Sparse algebra and indexing on compressed rows. Most ops here move no values: they say where
// each new entry came from, which serves values of any type and shape.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "edgewise/array.h"
#include "edgewise/executor.h"
#include "edgewise/graph.h"
#include "edgewise/result.h"

namespace edgewise {

/// Row r has the entries from offsets[r] up to offsets[r + 1]. An op checks whatever it reads of a
/// pattern, so one that reads a few rows is quick on any size.
struct Pattern {
  std::span<const std::int64_t> offsets;
  Indices columns;
  std::int64_t num_columns = 0;

  std::int64_t num_rows() const { return std::ssize(offsets) - 1; }
  std::int64_t size() const { return columns.size(); }
};

/// The columns are 32-bit if the input's are, and the new sizes allow it.
struct NewPattern {
  Result offsets;
  Result columns;
};

/// Entries in any order.
struct Entries {
  Indices rows;
  Indices columns;
  std::int64_t num_rows = 0;
  std::int64_t num_columns = 0;
};

/// Sorts stably by row and then by column. `moved` is as wide as the new columns, and receives each
/// entry's `payload`, or without one its old position. A 64-bit payload needs `IndexWidth::wide`.
///
/// With `runs`, equal entries become one: entry i stands for moved[runs[i]] up to moved[runs[i+1]].
/// If there are none, `runs` is left empty.
void sort_entries(const Entries& entries, std::optional<Indices> payload, IndexWidth width,
                  const NewPattern& out, const Result& moved, const Result* runs,
                  Executor& executor = default_executor());

/// What the entries stand for.
enum class Mirroring : std::uint8_t {
  /// A matrix and its transpose: the diagonal comes twice, and in a run the mirror images are last.
  matrix,
  /// An undirected graph: loops are dropped, and a run keeps the entries' order, so that sums over
  /// it round alike in both directions.
  graph,
};

/// Adds each entry's mirror image, then sorts and merges as `sort_entries` does. An image has its
/// entry's position or 32-bit `payload`. The result is square, and as large as the longer side.
/// Unless `mask` is empty, only the entries that it marks are taken.
void symmetrize(const Entries& entries, Mirroring mirroring, std::span<const bool> mask,
                std::optional<Indices> payload, const NewPattern& out, const Result& moved,
                const Result& runs, Executor& executor = default_executor());

/// The new rows are sorted. `payload` has 32 bits, and `moved` is as for `sort_entries`.
void transpose(const Pattern& pattern, std::optional<Indices> payload, const NewPattern& out,
               const Result& moved, Executor& executor = default_executor());

/// Writes each entry's row and its column. Either may be null.
void expand_pattern(const Pattern& pattern, std::int64_t* rows, std::int64_t* columns,
                    Executor& executor = default_executor());

/// Throws unless the pattern is well formed. Returns whether each row's columns ascend.
bool check_pattern(const Pattern& pattern, bool strictly, Executor& executor = default_executor());

/// The listed rows and columns, in the lists' order; either may repeat, and without one all are
/// kept. With `columns` and `sorts`, the new rows are sorted. `positions` receives each entry's old
/// position.
void submatrix(const Pattern& pattern, std::optional<Indices> rows, std::optional<Indices> columns,
               bool sorts, const NewPattern& out, const Result& positions,
               Executor& executor = default_executor());

void select_entries(const Pattern& pattern, std::span<const bool> mask, const NewPattern& out,
                    const Result& positions, Executor& executor = default_executor());

/// For each row r, the position of its first entry in column r + offset, or -1. Rows must be
/// sorted.
void find_diagonal(const Pattern& pattern, std::int64_t offset, std::int64_t* positions,
                   Executor& executor = default_executor());

/// The union of two patterns with sorted rows. Writes the new position of each entry of each.
void unite(const Pattern& a, const Pattern& b, const NewPattern& out, std::int64_t* a_places,
           std::int64_t* b_places, Executor& executor = default_executor());

/// The position, in each of two patterns, of every entry that both have. Each row's columns must
/// ascend strictly. The shapes may differ.
void intersect(const Pattern& a, const Pattern& b, const Result& a_positions,
               const Result& b_positions, Executor& executor = default_executor());

struct SparseMatrix {
  Pattern pattern;
  /// One float32, float64 or int64 for each entry.
  std::optional<Input> values = {};
};

/// The product, with sorted rows. It keeps entries that cancel. `values` is used if both have them.
void multiply(const SparseMatrix& a, const SparseMatrix& b, const NewPattern& out,
              const Result& values, Executor& executor = default_executor());

/// The values alone, given the offsets that `multiply` found.
void product_values(const SparseMatrix& a, const SparseMatrix& b,
                    std::span<const std::int64_t> offsets, Output values,
                    Executor& executor = default_executor());

/// The gradient of a's values, given that of the product's. For b's, transpose all three.
void product_gradient(const Pattern& a, const SparseMatrix& b,
                      std::span<const std::int64_t> offsets, Input grad, Output grad_a,
                      Executor& executor = default_executor());

}  // namespace edgewise
