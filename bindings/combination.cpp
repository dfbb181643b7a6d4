#include "new_tensors.h"

namespace edgewise::bindings {

void bind_combination(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
