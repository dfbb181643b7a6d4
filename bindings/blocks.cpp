#include "new_tensors.h"

namespace edgewise::bindings {

void bind_blocks(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
