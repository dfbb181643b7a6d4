#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "new_tensors.h"
#include "torch_executor.h"
#include "views.h"

namespace nb = nanobind;
using namespace nb::literals;

NB_MODULE(_native, module) {
  // Plans cached until the interpreter exits are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const edgewise::TypeError& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    } catch (const std::bad_alloc& error) {
      PyErr_SetString(PyExc_MemoryError, error.what());
    }
  });

  module.def("available_isas", edgewise::available_isas);
  module.def("active_isa", edgewise::active_isa);
  module.def("set_isa", edgewise::set_isa, "name"_a);
  module.def("require_memory", edgewise::require_memory, "op"_a, "size"_a);
  module.def("borrow_torch_threads", edgewise::bindings::borrow_torch_threads, "library"_a,
             "count"_a, "preference"_a);
  module.def("connect_tensors", edgewise::bindings::connect_tensors, "to_dlpack"_a, "table"_a);
  module.def("connect_allocator", edgewise::bindings::connect_allocator, "allocate"_a);
  edgewise::bindings::bind_reduce(module);
  edgewise::bindings::bind_graph(module);
  edgewise::bindings::bind_fused(module);
  edgewise::bindings::bind_sampling(module);
  edgewise::bindings::bind_pipeline(module);
  edgewise::bindings::bind_sparse(module);
  edgewise::bindings::bind_spatial(module);
  edgewise::bindings::bind_store(module);
  edgewise::bindings::bind_traversal(module);
  edgewise::bindings::bind_batches(module);
  edgewise::bindings::bind_embeddings(module);
  edgewise::bindings::bind_features(module);
  edgewise::bindings::bind_indexing(module);
  edgewise::bindings::bind_interception(module);
  edgewise::bindings::bind_negatives(module);
  edgewise::bindings::bind_optimizers(module);
  edgewise::bindings::bind_stacks(module);
  edgewise::bindings::bind_structure(module);
  edgewise::bindings::bind_watch(module);
  edgewise::bindings::bind_zeros(module);
  edgewise::bindings::bind_deferral(module);
  edgewise::bindings::bind_combination(module);
  edgewise::bindings::bind_blocks(module);
  edgewise::bindings::bind_messages(module);
  edgewise::bindings::bind_ranking(module);
}
