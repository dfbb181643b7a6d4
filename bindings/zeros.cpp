#include "new_tensors.h"

namespace edgewise::bindings {

void bind_zeros(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
