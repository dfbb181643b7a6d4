// Turning a list of named edges into rows, in bounded memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "edgewise/executor.h"

namespace edgewise {

/// Numbers distinct names in the order in which they first appear.
class NameTable {
 public:
  /// Name i is the text from `ends[i]` up to `ends[i + 1]`, less any blanks around it. An empty
  /// name gets -1, and so does a new one unless the table `grows`.
  void encode(std::string_view text, std::span<const std::int32_t> ends, bool grows,
              std::int32_t* numbers);

  std::int64_t size() const { return std::ssize(ends_) - 1; }
  std::string_view text() const { return text_; }
  std::span<const std::int64_t> ends() const { return ends_; }

 private:
  struct Slot {
    std::uint64_t key = 0;  ///< A short name's own bytes, or else its hash.
    std::int32_t number = -1;
    std::uint32_t length = 0;
  };

  std::size_t home_of(std::uint64_t key) const;
  std::int32_t find(std::string_view name, std::uint64_t key, bool grows);
  std::int32_t find_numeral(std::string_view name, std::uint64_t key, std::uint32_t value,
                            bool grows);
  std::int32_t append(std::string_view name);
  void grow();

  std::vector<Slot> slots_ = std::vector<Slot>(1024);
  std::int64_t hashed_ = 0;
  /// Small whole numbers skip the hash table. One that was too large when it came is in both.
  std::vector<std::int32_t> by_value_;
  std::string text_;
  std::vector<std::int64_t> ends_ = {0};
};

struct EdgeList {
  std::span<const std::int32_t> sources;
  std::span<const std::int32_t> targets;
  std::span<const float> weights = {};
  /// Each edge that is not a loop also stands for its reverse.
  bool is_undirected = false;
};

/// Fills `offsets`, one more than there are nodes, with where each node's incoming edges would
/// start.
void count_rows(const EdgeList& edges, std::span<std::int64_t> offsets);

enum class Merge : std::uint8_t { sum, mean, min, max };

/// Nodes from `first` on, one for each of `sizes`. `offsets` is their part of `count_rows`' result.
struct RowWindow {
  std::int64_t first = 0;
  std::span<const std::int64_t> offsets;
  std::span<std::int64_t> sizes;
};

/// Writes each row's distinct sources in order, with their merged weights if there are any, and
/// returns how many. The outputs need room for the window's edges before merging.
std::int64_t collect_rows(const EdgeList& edges, const RowWindow& window, Merge merge,
                          std::int32_t* sources, float* weights,
                          Executor& executor = default_executor());

/// Likewise, but writes the place in the list of each edge's earliest repeat, or of the first of
/// several that are as early.
std::int64_t collect_earliest(const EdgeList& edges, std::span<const std::int64_t> times,
                              const RowWindow& window, std::int32_t* sources, std::int64_t* places,
                              Executor& executor = default_executor());

}  // namespace edgewise
