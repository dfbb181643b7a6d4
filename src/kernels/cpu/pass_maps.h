// Functions of single elements, and their gradients. Kinks and NaNs go as in torch.
#pragma once

#include "kernels/cpu/pass_math.h"
#include "kernels/cpu/rules.h"

namespace edgewise::cpu::EDGEWISE_BUILD::pass {

template <typename T, typename Function, int... Operand>
[[gnu::noinline, gnu::flatten]] void map_rows(const MapArgs<T>& args, Function function,
                                              std::integer_sequence<int, Operand...>) {
  // Copies, which no store can alias.
  const RowsIn<T> lists[] = {args.in[Operand]...};
  const RowsOut<T> outs = args.out;
  const std::int64_t width = args.width;
  const int rows = args.rows;
  Fetcher fetcher(args.ahead, rows);
  for (int row = 0; row < rows; ++row) {
    fetcher.step();
    const T* const in[] = {lists[Operand][row]...};
    T* const out = outs[row];
    std::int64_t column = 0;
    do {
      if constexpr (requires { function(row, at(in[Operand])...); }) {
        store_raw(out + column, function(row, at(in[Operand] + column)...));
      } else {
        store_raw(out + column, function(at(in[Operand] + column)...));
      }
      column += kLanes<T>;
    } while (column < width);
  }
}

template <int Operands, typename T, typename Function>
EDGEWISE_INLINE void apply(const MapArgs<T>& args, Function function) {
  map_rows(args, function, std::make_integer_sequence<int, Operands>());
}

/// A NaN made the extreme NaN, so it won.
template <typename V>
EDGEWISE_INLINE auto has_won(V x, V extreme) {
  return (x == extreme) | (x != x);
}

/// These exponents are the ones that torch sets apart. A square is a `mul`.
template <typename T>
void raise(const MapArgs<T>& args) {
  using V = Lanes<T>;
  const T exponent = args.first;
  if (exponent == 3) return apply<1>(args, [](V x) { return x * x * x; });
  if (exponent == T{0.5}) return apply<1>(args, [](V x) { return root(x); });
  if (exponent == T{-0.5}) return apply<1>(args, [](V x) { return 1 / root(x); });
  if (exponent == -1) return apply<1>(args, [](V x) { return 1 / x; });
  if (exponent == -2) return apply<1>(args, [](V x) { return 1 / (x * x); });
  apply<1>(args, [=](V x) { return power(x, exponent); });
}

template <typename T>
void map(const MapArgs<T>& args) {
  using V = Lanes<T>;
  constexpr auto kCubic = static_cast<T>(0.044715);
  constexpr auto kRootOfTwoOverPi = static_cast<T>(0.79788456080286535588);
  constexpr T kHalf = 0.5;
  const T a = args.first;
  const T b = args.second;
  const auto floored = [a](V x) EDGEWISE_INLINE_LAMBDA { return x < a ? all(a) : x; };
  switch (args.map) {
    case Map::add:
      return apply<2>(args, [](V x, V y) { return x + y; });
    case Map::sub:
      return apply<2>(args, [](V x, V y) { return x - y; });
    case Map::mul:
    case Map::silu:
      return apply<2>(args, [](V x, V y) { return x * y; });
    case Map::div:
      return apply<2>(args, [](V x, V y) { return x / y; });
    case Map::maximum:
      return apply<2>(args, [](V x, V y) { return Rule<Combine::max>()(x, y); });
    case Map::minimum:
      return apply<2>(args, [](V x, V y) { return Rule<Combine::min>()(x, y); });
    case Map::plus:
      return apply<1>(args, [a](V x) { return x + a; });
    case Map::times:
      return apply<1>(args, [a](V x) { return x * a; });
    case Map::over:
      return apply<1>(args, [a](V x) { return x / a; });
    case Map::clamp:
    case Map::open_clamp:
      return apply<1>(args, [=](V x) { return floored(x) > b ? all(b) : floored(x); });
    case Map::leaky_relu:
      return apply<1>(args, [a](V x) { return x > 0 ? x : x * a; });
    case Map::relu:
      return apply<1>(args, [](V x) { return x < 0 ? V{} : x; });
    case Map::abs:
      return apply<1>(args, [](V x) { return magnitude(x); });
    case Map::equal:
      return apply<2>(args, [](V x, V y) { return x == y ? all(T{1}) : V{}; });
    case Map::ratio_or_zero:
      return apply<2>(args, [](V x, V y) { return y == 0 ? V{} : x / y; });
    case Map::floored_add:
      return apply<2>(args, [=](V x, V y) { return floored(x + y); });
    case Map::add_add:
      return apply<3>(args, [=](V x, V y, V z) { return floored(x + y + z); });
    // Adding -0 rounds a product, which would otherwise be fused with the next addition.
    case Map::mul_add:
      return apply<3>(args, [=](V x, V y, V z) { return floored(x * y + b + z); });
    case Map::sub_mul_add:
      return apply<4>(args,
                      [=](V x, V centre, V y, V z) { return floored((x - centre) * y + b + z); });
    case Map::clamp_slope:
      return apply<2>(args, [a, b](V g, V x) { return ((x >= a) & (x <= b)) != 0 ? g : V{}; });
    case Map::open_clamp_slope:
      return apply<2>(args, [a, b](V g, V x) { return ((x > a) & (x < b)) != 0 ? g : V{}; });
    case Map::leaky_relu_slope:
      return apply<2>(args, [a](V g, V x) { return x > 0 ? g : g * a; });
    case Map::relu_slope:
      return apply<2>(args, [](V g, V y) { return y <= 0 ? V{} : g; });
    case Map::sigmoid_slope:
      return apply<2>(args, [](V g, V y) { return g * (1 - y) * y; });
    case Map::tanh_slope:
      return apply<2>(args, [](V g, V y) { return g * (1 - y * y); });
    case Map::abs_slope:
      return apply<2>(args, [](V g, V x) {
        return g * (x > 0 ? all(T{1}) : x < 0 ? all(T{-1}) : V{});
      });
    case Map::greater_slope:
      return apply<3>(args, [](V g, V x, V y) { return x < y ? V{} : x == y ? g * kHalf : g; });
    case Map::winners:
      return apply<5>(args, [](V sum, V g, V x, V extreme, V note) {
        return sum + (has_won(x, extreme) != 0 ? g / (note < 0 ? -note : all(T{1})) : V{});
      });
    case Map::deviations:
      return apply<4>(args, [sizes = args.sizes](int row, V sum, V g, V x, V total) {
        // One infinity spoils the whole group's gradient.
        return sum + (x - total / sizes[row] + total * 0) * (g + g);
      });
    case Map::reciprocal:
      return apply<1>(args, [](V x) { return 1 / x; });
    case Map::sqrt:
      return apply<1>(args, [](V x) { return root(x); });
    case Map::power:
      return raise(args);
    case Map::elu:
      return apply<1>(args, [a](V x) { return x <= 0 ? exp_less_one(x) * a : x; });
    case Map::decay:
      return apply<1>(args, [a](V x) { return quick_exp(-magnitude(x * a)); });
    case Map::softplus:
      return apply<2>(args, [a, b, inverse = 1 / a](V x, V decay) {
        const V z = x * a;
        return z > b ? x : ((z > 0 ? z : V{}) + log_one_plus(decay)) * inverse;
      });
    case Map::gelu:
      return apply<1>(args, [](V x) { return x * normal_share_below(x); });
    case Map::gelu_tanh:
      return apply<1>(args, [](V x) {
        return x * logistic((x + x * x * x * kCubic) * (2 * kRootOfTwoOverPi));
      });
    case Map::sigmoid:
      return apply<1>(args, [](V x) { return logistic(x); });
    case Map::tanh:
      return apply<1>(args, [](V x) { return hyperbolic_tangent(x); });
    case Map::exp:
      return apply<1>(args, [](V x) { return full_exp(x); });
    case Map::log:
      return apply<1>(args, [](V x) { return logarithm(x); });
    case Map::sin:
      return apply<1>(args, [](V x) { return wave<false>(x); });
    case Map::cos:
      return apply<1>(args, [](V x) { return wave<true>(x); });
    case Map::elu_slope:
      return apply<2>(args, [a](V g, V x) { return x > 0 ? g : g * a * quick_exp(x); });
    case Map::softplus_slope:
      return apply<3>(args, [a, b](V g, V x, V decay) {
        return x * a > b ? g : (x * a > 0 ? g : g * decay) / (1 + decay);
      });
    case Map::silu_slope:
      return apply<3>(args, [](V g, V x, V gate) { return g * gate * (1 + x * (1 - gate)); });
    case Map::gelu_slope:
      return apply<2>(args, [](V g, V x) {
        const V density = quick_exp(x * x * -kHalf) * (kRootOfTwoOverPi / 2);
        return g * (normal_share_below(x) + x * density);
      });
    case Map::gelu_tanh_slope:
      return apply<2>(args, [](V g, V x) {
        const V gate = logistic((x + x * x * x * kCubic) * (2 * kRootOfTwoOverPi));
        const V inner_slope = (1 + x * x * (3 * kCubic)) * (2 * kRootOfTwoOverPi);
        return g * (gate + x * gate * (1 - gate) * inner_slope);
      });
  }
}

}  // namespace edgewise::cpu::EDGEWISE_BUILD::pass
