#include "views.h"

namespace edgewise::bindings {

void bind_structure(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
