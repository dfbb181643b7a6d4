// Passes that evaluate an expression for each edge.
#include "views.h"

namespace edgewise::bindings {

void bind_messages(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
