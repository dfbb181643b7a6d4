#include "views.h"

namespace edgewise::bindings {

void bind_optimizers(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
