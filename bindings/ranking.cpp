#include "views.h"

namespace edgewise::bindings {

void bind_ranking(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
