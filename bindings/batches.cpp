#include "views.h"

namespace edgewise::bindings {

void bind_batches(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
