#include <algorithm>
#include <cstring>
#include <vector>

#include "edgewise/batching.h"
#include "runtime/message.h"
#include "runtime/parallel.h"

namespace edgewise {
namespace {

/// Copies one of a piece's [length, inner] matrices. Unsigned items wrap around, as torch's do.
template <typename Item>
void copy_matrix(const Piece& piece, std::int64_t matrix, std::int64_t inner,
                 std::int64_t increment, void* out) {
  const bool is_dense = piece.stride == inner && (inner == 1 || piece.inner_stride == 1);
  const std::int64_t rows = is_dense ? 1 : piece.length;
  const std::int64_t width = is_dense ? piece.length * inner : inner;
  const std::int64_t step = is_dense ? 1 : piece.inner_stride;
  for (std::int64_t row = 0; row < rows; ++row) {
    const Item* from =
        static_cast<const Item*>(piece.data) + matrix * piece.outer_stride + row * piece.stride;
    Item* to = static_cast<Item*>(out) + row * width;
    if (step == 1 && increment == 0) {
      std::memcpy(to, from, width * sizeof(Item));
      continue;
    }
    for (std::int64_t i = 0; i < width; ++i) {
      to[i] = static_cast<Item>(from[i * step] + static_cast<Item>(increment));
    }
  }
}

auto matrix_copier(std::int64_t item_bytes) {
  if (item_bytes == 1) return copy_matrix<std::uint8_t>;
  if (item_bytes == 2) return copy_matrix<std::uint16_t>;
  if (item_bytes == 4) return copy_matrix<std::uint32_t>;
  require<TypeError>(item_bytes == 8, "concatenate: items of ", item_bytes, " bytes");
  return copy_matrix<std::uint64_t>;
}

}  // namespace

void concatenate(std::span<const Piece> pieces, PieceShape shape,
                 std::span<const std::int64_t> increments, void* out, Executor& executor) {
  const auto copy = matrix_copier(shape.item_bytes);
  const std::int64_t count = std::ssize(pieces);
  const bool has_one_each = std::ssize(increments) == count;
  require(increments.empty() || has_one_each || std::ssize(increments) == count * shape.outer,
          "concatenate: ", increments.size(), " increments for ", count, " pieces");
  std::vector<std::int64_t> starts(count + 1);
  for (std::int64_t i = 0; i < count; ++i) starts[i + 1] = starts[i] + pieces[i].length;
  const std::int64_t total = starts[count];
  const std::int64_t row_bytes = shape.inner * shape.item_bytes;
  if (row_bytes == 0) return;
  // A step of copying moves a vector.
  const std::int64_t grain = grain_for(total * shape.outer * row_bytes / (16 * count + 1));
  parallel_each(executor, count, grain, [&](std::int64_t i) {
    for (std::int64_t matrix = 0; matrix < shape.outer && pieces[i].length > 0; ++matrix) {
      const std::int64_t at = has_one_each ? i : i * shape.outer + matrix;
      copy(pieces[i], matrix, shape.inner, increments.empty() ? 0 : increments[at],
           static_cast<char*>(out) + (matrix * total + starts[i]) * row_bytes);
    }
  });
}

void number_graphs(std::span<const std::int64_t> offsets, std::int64_t* out, Executor& executor) {
  require(!offsets.empty() && offsets[0] == 0 && std::ranges::is_sorted(offsets),
          "number_graphs: the offsets must ascend from 0");
  const std::int64_t count = std::ssize(offsets) - 1;
  parallel_each(executor, count, grain_for_rows(count, offsets.back(), 1),
                [&](std::int64_t i) { std::fill(out + offsets[i], out + offsets[i + 1], i); });
}

}  // namespace edgewise
