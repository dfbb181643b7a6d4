// Putting Python code in front of torch's built-in functions, which stay the same objects.
//
// Replacing `F.linear` would fail every `func is F.linear` in a `__torch_function__`, and show
// in traces. A `Tensor.__getitem__` in Python would make tensors sequences, which breaks
// `torch.tensor([scalar_tensor])`. So only the pointer that the interpreter calls is changed.
#include <algorithm>
#include <vector>

#include "views.h"

namespace edgewise::bindings {
namespace {

struct Interception {
  PyObject* function;
  vectorcallfunc stock;  // null where the function takes a tuple
  PyObject* attempt;
};

std::vector<Interception> interceptions;
binaryfunc stock_subscript = nullptr;
PyObject* subscript_attempt = nullptr;
PyTypeObject* index_type = nullptr;
PyObject* set_compiler = nullptr;
// An attempt reaches torch's own functions by their usual names.
thread_local bool is_attempting = false;

/// A new reference to the attempt's result, which is None if it declines. Null on an error.
PyObject* attempted(PyObject* attempt, PyObject* const* arguments, std::size_t count,
                    PyObject* keywords) {
  // Within a compiled function, torch.compile would take the attempt for more code to compile.
  PyObject* compiler = nullptr;
  if (_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) != _PyEval_EvalFrameDefault) {
    compiler = PyObject_CallOneArg(set_compiler, Py_None);
    if (compiler == nullptr) return nullptr;
  }
  is_attempting = true;
  PyObject* result = PyObject_Vectorcall(attempt, arguments, count, keywords);
  is_attempting = false;
  if (compiler != nullptr) {
    const nb::error_scope pending;
    Py_XDECREF(PyObject_CallOneArg(set_compiler, compiler));
    Py_DECREF(compiler);
  }
  return result;
}

PyObject* call_with_tuple(PyObject* function, PyObject* const* arguments, Py_ssize_t count,
                          PyObject* keywords) {
  const nb::object positional = nb::steal(PyTuple_New(count));
  const nb::object named = keywords == nullptr ? nb::object() : nb::steal(PyDict_New());
  if (PyErr_Occurred() != nullptr) return nullptr;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyTuple_SET_ITEM(positional.ptr(), i, Py_NewRef(arguments[i]));
  }
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    if (PyDict_SetItem(named.ptr(), PyTuple_GET_ITEM(keywords, i), arguments[count + i]) != 0) {
      return nullptr;
    }
  }
  return Py_TYPE(function)->tp_call(function, positional.ptr(), named.ptr());
}

PyObject* intercepted_call(PyObject* function, PyObject* const* arguments, std::size_t count,
                           PyObject* keywords) {
  const Interception found = *std::ranges::find(interceptions, function, &Interception::function);
  if (!is_attempting) {
    PyObject* result = attempted(found.attempt, arguments, count, keywords);
    if (result != Py_None) return result;
    Py_DECREF(result);
  }
  if (found.stock != nullptr) return found.stock(function, arguments, count, keywords);
  return call_with_tuple(function, arguments, PyVectorcall_NARGS(count), keywords);
}

PyObject* intercepted_subscript(PyObject* self, PyObject* index) {
  if (Py_TYPE(index) == index_type && !is_attempting) {
    const std::array arguments = {self, index};
    PyObject* result = attempted(subscript_attempt, arguments.data(), 2, nullptr);
    if (result != Py_None) return result;
    Py_DECREF(result);
  }
  return stock_subscript(self, index);
}

/// Null for anything but a built-in whose every call goes through the pointer or through a tuple.
vectorcallfunc* call_pointer_of(PyObject* function) {
  if (PyCFunction_Check(function) && (PyCFunction_GET_FLAGS(function) & METH_VARARGS) != 0) {
    return &reinterpret_cast<PyCFunctionObject*>(function)->vectorcall;
  }
  if (Py_IS_TYPE(function, &PyMethodDescr_Type)) {
    return &reinterpret_cast<PyMethodDescrObject*>(function)->vectorcall;
  }
  return nullptr;
}

bool intercept_calls(nb::handle function, const nb::callable& attempt) {
  vectorcallfunc* pointer = call_pointer_of(function.ptr());
  if (pointer == nullptr || *pointer == intercepted_call) return false;
  interceptions.push_back({function.inc_ref().ptr(), *pointer, attempt.inc_ref().ptr()});
  *pointer = intercepted_call;
  return true;
}

bool intercept_subscripts(const nb::type_object& kind, const nb::type_object& base,
                          const nb::type_object& index, const nb::callable& attempt) {
  const auto mapping_of = [](nb::handle type) {
    return reinterpret_cast<PyTypeObject*>(type.ptr())->tp_as_mapping;
  };
  PyMappingMethods* own = mapping_of(kind);
  const PyMappingMethods* inherited = mapping_of(base);
  if (own == nullptr || inherited == nullptr || own == inherited ||
      own->mp_subscript != inherited->mp_subscript) {
    return false;
  }
  stock_subscript = inherited->mp_subscript;
  subscript_attempt = attempt.inc_ref().ptr();
  index_type = reinterpret_cast<PyTypeObject*>(index.inc_ref().ptr());
  own->mp_subscript = intercepted_subscript;
  return true;
}

}  // namespace

void bind_interception(nb::module_& module) {
  module.def(
      "connect_compiler", [](const nb::callable& set) { set_compiler = set.inc_ref().ptr(); },
      "set_eval_frame"_a);
  module.def("intercept_calls", intercept_calls, "function"_a, "attempt"_a);
  module.def("intercept_subscripts", intercept_subscripts, "kind"_a, "base"_a, "index"_a,
             "attempt"_a);
}

}  // namespace edgewise::bindings
