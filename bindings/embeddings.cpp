#include "views.h"

namespace edgewise::bindings {

void bind_embeddings(nb::module_& /*module*/) {}

}  // namespace edgewise::bindings
