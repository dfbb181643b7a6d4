#include "new_tensors.h"

namespace edgewise::bindings {

void bind_deferral(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
