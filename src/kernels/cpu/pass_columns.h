// Instructions that move or combine the columns of each row.
#pragma once

#include "kernels/cpu/pass_rows.h"
#include "kernels/cpu/rules.h"

namespace edgewise::cpu::EDGEWISE_BUILD::pass {

/// Combines `count` elements, which value(i) gives a vector at a time.
template <Combine C, typename T, typename Value>
EDGEWISE_INLINE T across(std::int64_t count, const Value& value) {
  constexpr int kN = kLanes<T>;
  constexpr Rule<C> kRule;
  const Lanes<T> nothing = all(Rule<C>::template identity<T>());
  Lanes<T> total = nothing;
  std::int64_t i = 0;
  for (; i + kN <= count; i += kN) total = kRule(total, value(i));
  if (i < count) {
    total = kRule(total, lane_numbers<T, kN>() < static_cast<T>(count - i) ? value(i) : nothing);
  }
  return fold<1, T, kN>(total, kRule);
}

template <typename T>
void arrange(const ArrangeArgs<T>& args) {
  const int rows = args.rows;
  const RowsOut<T> out = args.out;
  for (std::int64_t i = 0; i < args.num_runs; ++i) {
    const ColumnRun run = args.runs[i];
    const RowsIn<T> in = args.in[run.operand];
    const auto for_each_row = [&](const auto& body) EDGEWISE_INLINE_LAMBDA {
      for (int row = 0; row < rows; ++row) body(in[row] + run.from, out[row] + run.to);
    };
    // What is written past a run is written again by the next, or is never read.
    const bool may_overrun =
        run.to + vectors_in<T>(run.count) * kLanes<T> <= vectors_in<T>(args.width) * kLanes<T>;
    if (may_overrun && run.count <= kLanes<T> && run.repeats) {
      for_each_row([](const T* from, T* to) EDGEWISE_INLINE_LAMBDA { store_raw(to, all(*from)); });
    } else if (may_overrun && run.count <= kLanes<T>) {
      for_each_row([](const T* from, T* to) EDGEWISE_INLINE_LAMBDA { store_raw(to, at(from)); });
    } else if (!run.repeats) {
      for_each_row([&](const T* from, T* to)
                       EDGEWISE_INLINE_LAMBDA { copy_row(from, run.count, to); });
    } else {
      for_each_row([&](const T* from, T* to) EDGEWISE_INLINE_LAMBDA {
        const Lanes<T> value = all(*from);
        if (run.count < kLanes<T>) return store_within(to, run.count, value);
        for_each_vector<kLanes<T>>(run.count, [&](std::int64_t column) EDGEWISE_INLINE_LAMBDA {
          store_raw(to + column, value);
        });
      });
    }
  }
}

template <typename T>
void collect(const ArrangeArgs<T>& args) {
  const int rows = args.rows;
  const std::int64_t width = args.width;
  const RowsIn<T> in = args.in[0];
  const RowsOut<T> out = args.out;
  for (int row = 0; row < rows; ++row) {
    T* const to = out[row];
    for (std::int64_t i = 0; i < width; i += kLanes<T>) store_raw(to + i, Lanes<T>{});
  }
  for (std::int64_t i = 0; i < args.num_runs; ++i) {
    const ColumnRun run = args.runs[i];
    for (int row = 0; row < rows; ++row) {
      const T* const from = in[row] + run.to;
      if (run.repeats) {
        out[row][run.from] += across<Combine::sum, T>(
            run.count, [&](std::int64_t k) EDGEWISE_INLINE_LAMBDA { return at(from + k); });
      } else {
        add_row(from, T{1}, run.count, out[row] + run.from);
      }
    }
  }
}

template <typename T, Combine C, bool HasFactors>
[[gnu::noinline]] void fold_by(const FoldArgs<T>& given) {
  const FoldArgs<T> args = given;  // A copy, which no store can alias.
  Fetcher fetcher(args.ahead, args.rows);
  for (int row = 0; row < args.rows; ++row) {
    fetcher.step();
    const T* const in = args.in[row];
    const T* const factors = HasFactors ? args.factors[row] : nullptr;
    T* const out = args.out[row];
    for (std::int64_t first = 0; first < args.width; first += args.inner) {
      const auto value = [&](std::int64_t k) EDGEWISE_INLINE_LAMBDA {
        const std::int64_t column = first * args.depth + k;
        return HasFactors ? at(in + column) * at(factors + column) : at(in + column);
      };
      if (args.inner == 1) {
        out[first] = across<C, T>(args.depth, value);
        continue;
      }
      for (std::int64_t i = 0; i < args.inner; i += kLanes<T>) {
        Lanes<T> total = value(i);
        for (std::int64_t k = 1; k < args.depth; ++k) {
          total = Rule<C>()(total, value(k * args.inner + i));
        }
        store_within(out + first + i, args.inner - i, total);
      }
    }
  }
}

template <typename T>
void fold_rows(const FoldArgs<T>& args) {
  if (args.fold == Fold::min) return fold_by<T, Combine::min, false>(args);
  if (args.fold == Fold::max) return fold_by<T, Combine::max, false>(args);
  args.factors ? fold_by<T, Combine::sum, true>(args) : fold_by<T, Combine::sum, false>(args);
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD::pass
