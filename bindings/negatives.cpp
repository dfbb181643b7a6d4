#include "views.h"

namespace edgewise::bindings {

void bind_negatives(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
