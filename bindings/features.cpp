#include "views.h"

namespace edgewise::bindings {

void bind_features(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
