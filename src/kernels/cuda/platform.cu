#include "kernels/cuda/platform.h"

namespace edgewise::cuda {

int count_multiprocessors() {
  int device = 0;
  int count = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
  return count;
}

int exchange_device(int device) {
  int previous = 0;
  check(cudaGetDevice(&previous));
  if (previous != device) check(cudaSetDevice(device));
  return previous;
}

}  // namespace edgewise::cuda
