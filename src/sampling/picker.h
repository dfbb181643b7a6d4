// Choosing `count` of the `size` edges that start at some place of the rows. Each method writes the
// places of its picks, and has the exact distribution at any size.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "runtime/random.h"
#include "sampling/weights.h"
#include "sparse/row_span.h"

namespace edgewise {

/// Holds scratch memory, which grows to the largest row and is then used again.
class Picker {
 public:
  /// A key, and the place that has it.
  using Runner = std::pair<double, std::int64_t>;

  Picker() = default;
  /// Both are as `accumulate_weights` leaves them for each row, or null.
  Picker(const double* weights, const double* sums) : weights_(weights), sums_(sums) {}

  /// False if the row is taken whole, which a negative `count` always asks for.
  static bool has_choice(RowSpan row, std::int64_t count, bool replace) {
    return count >= 0 && row.size > (replace ? 0 : count);
  }

  /// Calls body(place) for uniform picks, or for the whole row if there is no choice.
  template <typename Body>
  void for_each(RowSpan row, std::int64_t count, bool replace, RandomStream random,
                const Body& body) {
    if (!has_choice(row, count, replace)) {
      for (std::int64_t place = row.start; place < row.end(); ++place) body(place);
    } else if (replace) {
      for (; count > 0; --count) body(row.start + random.below(row.size));
    } else {
      if (std::ssize(picks_) < count) picks_.resize(count);
      uniform(row, count, random, picks_.data());
      for (const std::int64_t place : std::span(picks_).first(count)) body(place);
    }
  }

  static void uniform_with_repeats(RowSpan row, std::int64_t count, RandomStream random,
                                   std::int64_t* picks) {
    for (std::int64_t i = 0; i < count; ++i) picks[i] = row.start + random.below(row.size);
  }

  /// Floyd's algorithm: a draw that repeats is replaced by the one place it could not have had
  /// before.
  void uniform(RowSpan row, std::int64_t count, RandomStream random, std::int64_t* picks) {
    if (count <= kUnrolledPicks && row.size <= std::numeric_limits<std::uint32_t>::max()) {
      return uniform_unrolled(row, count, random, picks,
                              std::make_index_sequence<kUnrolledPicks + 1>());
    }
    const std::int64_t first_bound = row.size - count + 1;
    make_marks(row);
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t drawn = random.below(first_bound + i);
      const std::int64_t pick = is_marked(drawn) ? first_bound + i - 1 : drawn;
      mark(pick);
      picks[i] = row.start + pick;
    }
    unmark(row, picks, count);
  }

  /// Inlined into a hop, its search runs short of registers.
  [[gnu::noinline]] void weighted_with_repeats(RowSpan row, std::int64_t count, RandomStream random,
                                               std::int64_t* picks) const {
    const double* sums = sums_ + row.start;
    for (std::int64_t i = 0; i < count; ++i) {
      picks[i] = row.start + draw_by_sums(sums, row.size, random);
    }
  }

  /// Each pick is drawn in proportion to its weight among the edges left. Rejecting repeats does
  /// that without reading the row; if a few edges hold nearly all the weight, a race finishes it.
  void weighted(RowSpan row, std::int64_t count, RandomStream random, std::int64_t* picks) {
    const double* sums = sums_ + row.start;
    make_marks(row);
    std::int64_t picked = 0;
    for (std::int64_t tries = 3 * count + 4; picked < count && tries > 0; --tries) {
      const std::int64_t drawn = draw_by_sums(sums, row.size, random);
      picks[picked] = row.start + drawn;
      picked += is_marked(drawn) ? 0 : 1;
      mark(drawn);
    }
    if (picked < count) {
      race(row, count - picked, picks + picked, [&](std::int64_t place) {
        return is_marked(place - row.start) ? HUGE_VAL : arrival(random.bits(), weights_[place]);
      });
    }
    unmark(row, picks, picked);
  }

  /// The same distribution, for weights that have no sums: a race of the positive ones among
  /// weight_of(0) to weight_of(size - 1). Returns up to `count` winners, in no order.
  template <typename WeightOf>
  std::span<Runner> race_by_weight(std::int64_t size, std::int64_t count, RandomStream random,
                                   const WeightOf& weight_of) {
    leaders_.clear();
    for (std::int64_t place = 0; place < size && count > 0; ++place) {
      const double weight = weight_of(place);
      if (weight > 0) leaders_.emplace_back(arrival(random.bits(), weight), place);
    }
    const auto end = leaders_.begin() + std::min(count, std::ssize(leaders_));
    std::ranges::nth_element(leaders_, end);
    return {leaders_.begin(), end};
  }

  /// A race in which every row gives the same random number to the same lot: LABOR-0 (Balin and
  /// Catalyurek, 2023), with sequential Poisson sampling to make the count exact.
  void by_lots(RowSpan row, std::int64_t count, const std::uint64_t* lots, std::uint64_t seed,
               std::int64_t* picks) {
    race(row, count, picks, [&](std::int64_t place) {
      const std::uint64_t bits = random_bits(seed, lots[place]);
      return weights_ != nullptr ? arrival(bits, weights_[place]) : unit_interval(bits);
    });
  }

 private:
  static constexpr std::int64_t kUnrolledPicks = 16;

  /// A few picks stay in registers, and are searched for repeats without a branch.
  template <int Count>
  static void uniform_few(RowSpan row, RandomStream random, std::int64_t* picks) {
    const auto first_bound = static_cast<std::uint64_t>(row.size - Count + 1);
    std::array<std::uint64_t, Count + 1> drawn;
#pragma GCC unroll 16
    for (int i = 0; i < Count; i += 2) {
      const auto pair = random.below_each(first_bound + i, first_bound + i + 1);
      drawn[i] = pair[0];
      drawn[i + 1] = pair[1];
    }
#pragma GCC unroll 16
    for (int i = 0; i < Count; ++i) {
      std::uint64_t pick = drawn[i];
#pragma GCC unroll 16
      for (int j = 0; j < i; ++j) {
        pick = __builtin_expect_with_probability(drawn[j] == drawn[i], 1, 0.5) ? first_bound + i - 1
                                                                               : pick;
      }
      drawn[i] = pick;
      picks[i] = row.start + static_cast<std::int64_t>(pick);
    }
  }

  template <std::size_t... Counts>
  static void uniform_unrolled(RowSpan row, std::int64_t count, RandomStream random,
                               std::int64_t* picks, std::index_sequence<Counts...>) {
    static constexpr std::array kByCount = {&uniform_few<Counts>...};
    kByCount[count](row, random, picks);
  }

  /// An exponential time at the edge's rate. The earliest are a weighted sample (Efraimidis and
  /// Spirakis, 2006). It is scaled so that it stays finite at the least weight.
  static double arrival(std::uint64_t bits, double weight) {
    return std::log(unit_interval(bits)) * -0x1p-8 / weight;
  }

  /// Picks the `count` places with the least keys.
  template <typename Key>
  void race(RowSpan row, std::int64_t count, std::int64_t* picks, const Key& key_of) {
    leaders_.clear();
    for (std::int64_t place = row.start; place < row.start + count; ++place) {
      leaders_.emplace_back(key_of(place), place);
    }
    std::make_heap(leaders_.begin(), leaders_.end());
    for (std::int64_t place = row.start + count; place < row.start + row.size; ++place) {
      const double key = key_of(place);
      if (key >= leaders_.front().first) continue;
      std::pop_heap(leaders_.begin(), leaders_.end());
      leaders_.back() = {key, place};
      std::push_heap(leaders_.begin(), leaders_.end());
    }
    for (std::int64_t i = 0; i < count; ++i) picks[i] = leaders_[i].second;
  }

  void make_marks(RowSpan row) {
    if (std::ssize(marks_) <= row.size / 64) marks_.resize(row.size / 64 + 1);
  }
  bool is_marked(std::int64_t i) const { return (marks_[i >> 6] >> (i & 63) & 1) != 0; }
  void mark(std::int64_t i) { marks_[i >> 6] |= std::uint64_t{1} << (i & 63); }
  void unmark(RowSpan row, const std::int64_t* picks, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) marks_[(picks[i] - row.start) >> 6] = 0;
  }

  const double* weights_ = nullptr;
  const double* sums_ = nullptr;
  std::vector<std::int64_t> picks_;
  std::vector<std::uint64_t> marks_;
  std::vector<Runner> leaders_;
};

}  // namespace edgewise
