// What CUDA's libraries supply.
#include <bit>

#include "kernels/cuda/platform.h"

namespace edgewise::cuda {

float widen(Float16 value) { return static_cast<float>(std::bit_cast<_Float16>(value.bits)); }
float widen(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

void narrow(float value, Float16& out) {
  out.bits = std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
}

void narrow(float value, BFloat16& out) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  out.bits = std::isnan(value) ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

int exchange_device(int device) { return device; }

}  // namespace edgewise::cuda
