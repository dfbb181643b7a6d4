// What deferred tensors need of the interpreter, and the comparison of their copies.
//
// C++ code that is handed a Python object, in torch or in an extension, asks whether it is an
// instance of `torch.Tensor` before it unwraps it. For a subclass the question goes to the
// metaclass, so that is the last moment at which a deferred tensor can get its values.
#include "runtime/same_bytes.h"
#include "torch_executor.h"
#include "views.h"

namespace edgewise::bindings {
namespace {

struct Watched {
  PyObject* tensor_type;
  PyObject* deferred_type;
  PyObject* notify;
  PyObject* stock_check;  // `type.__instancecheck__`
  PyObject* own_check;    // bound to `tensor_type`
};

Watched watched;

PyObject* check_instance(PyObject* kind, PyObject* value) {
  if (reinterpret_cast<PyObject*>(Py_TYPE(value)) == watched.deferred_type) {
    PyObject* result = PyObject_CallOneArg(watched.notify, value);
    if (result == nullptr) return nullptr;
    Py_DECREF(result);
  }
  const std::array arguments = {kind, value};
  return PyObject_Vectorcall(watched.stock_check, arguments.data(), 2, nullptr);
}

/// The metaclass itself still shows the stock method, since torch.compile refuses any other.
PyObject* bind_check(PyObject* /*self*/, PyObject* kind, PyObject* metaclass) {
  if (kind == watched.tensor_type) return Py_NewRef(watched.own_check);
  return Py_TYPE(watched.stock_check)->tp_descr_get(watched.stock_check, kind, metaclass);
}

nb::object checked(PyObject* created) {
  if (created == nullptr) throw nb::python_error();
  return nb::steal(created);
}

/// A `__getitem__` in Python would make it a sequence to C code, such as `torch.tensor([loss])`.
void match_sequence_slots(const nb::type_object& tensor, const nb::type_object& deferred) {
  const PySequenceMethods* stock = reinterpret_cast<PyTypeObject*>(tensor.ptr())->tp_as_sequence;
  PySequenceMethods* own = reinterpret_cast<PyTypeObject*>(deferred.ptr())->tp_as_sequence;
  if (stock->sq_item == nullptr) own->sq_item = nullptr;
  if (stock->sq_ass_item == nullptr) own->sq_ass_item = nullptr;
}

void watch_instance_checks(const nb::type_object& tensor, const nb::type_object& deferred,
                           const nb::callable& notify) {
  static PyMethodDef method = {"__instancecheck__", check_instance, METH_O, nullptr};
  static std::array<PyType_Slot, 2> slots = {
      {{Py_tp_descr_get, reinterpret_cast<void*>(bind_check)}, {}}};
  static PyType_Spec binder = {"edgewise.InstanceCheck", 0, 0, Py_TPFLAGS_DEFAULT, slots.data()};
  PyTypeObject* metaclass = Py_TYPE(tensor.ptr());
  require(watched.notify == nullptr && metaclass != &PyType_Type,
          "edgewise: instance checks cannot be watched");
  const nb::handle type = reinterpret_cast<PyObject*>(&PyType_Type);
  nb::object stock = type.attr("__dict__")[method.ml_name];
  watched = {tensor.inc_ref().ptr(), deferred.inc_ref().ptr(), notify.inc_ref().ptr(),
             stock.release().ptr(),
             checked(PyCFunction_New(&method, tensor.ptr())).release().ptr()};
  nb::borrow<nb::dict>(metaclass->tp_dict)[method.ml_name] = checked(PyType_FromSpec(&binder))();
  PyType_Modified(metaclass);
  match_sequence_slots(tensor, deferred);
}

bool have_same_bytes(const Tensor& left, const Tensor& right) {
  if (left.dtype() != right.dtype() || left.size() != right.size()) return false;
  TorchExecutor executor;
  return are_same_bytes(left.data(), right.data(), left.size() * left.dtype().bits / 8, executor);
}

}  // namespace

void bind_deferral(nb::module_& module) {
  module.def("watch_instance_checks", watch_instance_checks, "tensor"_a, "deferred"_a, "notify"_a);
  module.def("have_same_bytes", with_tensors(have_same_bytes), "left"_a, "right"_a);
}

}  // namespace edgewise::bindings
