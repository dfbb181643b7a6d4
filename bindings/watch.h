// Seeing, at the cost of a few loads each, that no attribute in a list has been bound anew.
#pragma once

#include <nanobind/nanobind.h>

namespace edgewise::bindings {

void bind_watch(nanobind::module_& module);

}  // namespace edgewise::bindings
