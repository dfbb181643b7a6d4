// Reading a torch tensor where it lies, whatever its strides.
#pragma once

#include "torch_tensor.h"

namespace edgewise::bindings {

/// Fills in `view`, which is valid while the tensor and the returned object are.
nb::object describe_tensor(nb::handle tensor, nb::dlpack::dltensor& view);

}  // namespace edgewise::bindings
