#include "views.h"

namespace edgewise::bindings {

void bind_indexing(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
