#pragma once

#include <nanobind/nanobind.h>

namespace edgewise::bindings {

void bind_stacks(nanobind::module_& module);

}  // namespace edgewise::bindings
