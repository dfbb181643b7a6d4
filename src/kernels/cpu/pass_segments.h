// Reductions over the segments of a block. The first may continue an earlier block's results.
#pragma once

#include "kernels/cpu/pass_maps.h"

namespace edgewise::cpu::EDGEWISE_BUILD::pass {

/// Some vectors of one segment's rows.
template <typename T>
struct Strip {
  int segment;
  int begin;
  int end;
  std::int64_t held;
  std::int64_t column;
  std::int64_t room;  // from that column on

  /// Vector i of the segment's row in `rows`. Only a strip of one vector may be partial.
  template <int Count>
  EDGEWISE_INLINE Lanes<T> get(RowsOut<T> rows, int i) const {
    return load_within(rows[segment] + column + i * kLanes<T>, Count > 1 ? kLanes<T> : room);
  }
  template <int Count>
  EDGEWISE_INLINE void put(RowsOut<T> rows, int i, Lanes<T> value) const {
    store_within(rows[segment] + column + i * kLanes<T>, Count > 1 ? kLanes<T> : room, value);
  }
};

/// Calls body.operator()<Count>(strip), with `Most` vectors, or half as many, or one.
template <int Most, typename T, typename Body>
EDGEWISE_INLINE void for_each_strip(const SegmentArgs<T>& args, const Body& body) {
  for (int segment = 0; segment < args.segments.count; ++segment) {
    Strip<T> strip = {segment,
                      args.segments.starts[segment],
                      args.segments.starts[segment + 1],
                      segment == 0 ? args.segments.held : 0,
                      0,
                      args.width};
    const auto cover = [&]<int Count>(std::int64_t least) EDGEWISE_INLINE_LAMBDA {
      for (; strip.room >= least;
           strip.column += Count * kLanes<T>, strip.room -= Count * kLanes<T>) {
        body.template operator()<Count>(strip);
      }
    };
    cover.template operator()<Most>(Most * kLanes<T>);
    cover.template operator()<Most / 2>(Most / 2 * kLanes<T>);
    cover.template operator()<1>(1);
  }
}

template <int Count, typename Body>
EDGEWISE_INLINE void unrolled(const Body& body) {
  EDGEWISE_UNROLL
  for (int i = 0; i < Count; ++i) body(i);
}

/// Calls body(i, vector i) for the strip's part of a row.
template <int Count, typename T, typename Body>
EDGEWISE_INLINE void read_strip(const T* row, const Strip<T>& strip, const Body& body) {
  EDGEWISE_UNROLL
  for (int i = 0; i < Count; ++i) body(i, at(row + strip.column + i * kLanes<T>));
}

template <typename T, bool HasFactors>
[[gnu::noinline]] void sum_segments(const SegmentArgs<T>& given) {
  using V = Lanes<T>;
  const SegmentArgs<T> args = given;  // A copy, which no store can alias.
  Fetcher fetcher(args.ahead, args.segments.starts[args.segments.count]);
  for_each_strip<8>(args, [&]<int Count>(const Strip<T>& strip) EDGEWISE_INLINE_LAMBDA {
    V totals[Count] = {};
    for (int row = strip.begin; row < strip.end; ++row) {
      if (strip.column == 0) fetcher.step();
      read_strip<Count>(args.in[row], strip, [&](int i, V x) EDGEWISE_INLINE_LAMBDA {
        totals[i] += HasFactors ? x * at(args.factors[row] + strip.column + i * kLanes<T>) : x;
      });
    }
    unrolled<Count>([&](int i) EDGEWISE_INLINE_LAMBDA {
      const V before = strip.held > 0 ? strip.template get<Count>(args.out, i) : V{};
      strip.template put<Count>(args.out, i, before + totals[i] * args.scale);
    });
  });
}

template <typename T>
void sum(const SegmentArgs<T>& args) {
  args.factors ? sum_segments<T, true>(args) : sum_segments<T, false>(args);
}

template <typename T, Combine C>
void extreme(const SegmentArgs<T>& given) {
  using V = Lanes<T>;
  const SegmentArgs<T> args = given;
  Fetcher fetcher(args.ahead, args.segments.starts[args.segments.count]);
  for_each_strip<4>(args, [&]<int Count>(const Strip<T>& strip) EDGEWISE_INLINE_LAMBDA {
    V best[Count];
    unrolled<Count>([&](int i) EDGEWISE_INLINE_LAMBDA {
      best[i] = strip.held > 0 ? strip.template get<Count>(args.out, i)
                               : all(Rule<C>::template identity<T>());
    });
    for (int row = strip.begin; row < strip.end; ++row) {
      if (strip.column == 0) fetcher.step();
      read_strip<Count>(args.in[row], strip, [&](int i, V x) EDGEWISE_INLINE_LAMBDA {
        best[i] = Rule<C>()(best[i], x);
      });
    }
    if (args.notes) {
      // Each winner adds kOne and its row, so one sum gives their number and, if that is 1, the
      // row.
      constexpr LaneInt<T> kOne = 1 << 16;
      Vector<LaneInt<T>, kLanes<T>> tallies[Count] = {};
      for (int row = strip.begin; row < strip.end; ++row) {
        const auto mark = splat<kLanes<T>>(kOne + row);
        read_strip<Count>(args.in[row], strip, [&](int i, V x) EDGEWISE_INLINE_LAMBDA {
          tallies[i] += has_won(x, best[i]) & mark;
        });
      }
      const auto rank = static_cast<T>(strip.segment == 0 ? args.segments.rank : -strip.begin);
      unrolled<Count>([&](int i) EDGEWISE_INLINE_LAMBDA {
        V count = convert<T, kLanes<T>>(tallies[i] >> 16);
        V winner = convert<T, kLanes<T>>(tallies[i] & (kOne - 1)) + rank;
        if (strip.held > 0) {
          const V note = strip.template get<Count>(args.notes, i);
          const auto stays = has_won(strip.template get<Count>(args.out, i), best[i]) != 0;
          count += stays ? (note < 0 ? -note : all(T{1})) : V{};
          winner = stays ? note : winner;
        }
        const auto is_noted = ((count == 1) & (winner < static_cast<T>(kRanksNoted))) != 0;
        strip.template put<Count>(args.notes, i, is_noted ? winner : -count);
      });
    }
    unrolled<Count>(
        [&](int i) EDGEWISE_INLINE_LAMBDA { strip.template put<Count>(args.out, i, best[i]); });
  });
}

/// Each segment is centred on its own mean, and joined to what is held by Chan's formula.
template <typename T>
void squares(const SegmentArgs<T>& given) {
  using V = Lanes<T>;
  const SegmentArgs<T> args = given;
  Fetcher fetcher(args.ahead, args.segments.starts[args.segments.count]);
  for_each_strip<4>(args, [&]<int Count>(const Strip<T>& strip) EDGEWISE_INLINE_LAMBDA {
    const auto size = static_cast<T>(strip.end - strip.begin);
    const auto held = static_cast<T>(strip.held);
    V sums[Count] = {};
    V means[Count];
    V totals[Count] = {};
    for (int row = strip.begin; row < strip.end; ++row) {
      if (strip.column == 0) fetcher.step();
      read_strip<Count>(args.in[row], strip,
                        [&](int i, V x) EDGEWISE_INLINE_LAMBDA { sums[i] += x; });
    }
    unrolled<Count>([&](int i) EDGEWISE_INLINE_LAMBDA { means[i] = sums[i] / size; });
    for (int row = strip.begin; row < strip.end; ++row) {
      read_strip<Count>(args.in[row], strip, [&](int i, V x) EDGEWISE_INLINE_LAMBDA {
        totals[i] += (x - means[i]) * (x - means[i]);
      });
    }
    unrolled<Count>([&](int i) EDGEWISE_INLINE_LAMBDA {
      if (strip.held > 0) {
        const V sum = strip.template get<Count>(args.notes, i);
        const V gap = means[i] - sum / held;
        totals[i] +=
            strip.template get<Count>(args.out, i) + gap * gap * (size * held / (size + held));
        sums[i] += sum;
      }
      strip.template put<Count>(args.out, i, totals[i]);
      strip.template put<Count>(args.notes, i, sums[i]);
    });
  });
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD::pass
