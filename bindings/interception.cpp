// Putting Python code in front of torch's built-in functions, which stay the same objects.
//
// Replacing `F.linear` would fail every `func is F.linear` in a `__torch_function__`, and show
// in traces. A `Tensor.__getitem__` in Python would make tensors sequences, which breaks
// `torch.tensor([scalar_tensor])`. So only the pointer that the interpreter calls is changed.
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "views.h"

namespace edgewise::bindings {
namespace {

/// The position of an argument, and the fewest elements for which a call is worth an attempt.
using Threshold = std::pair<Py_ssize_t, Py_ssize_t>;

struct Attempt {
  PyObject* function = nullptr;
  std::optional<Threshold> threshold;
};

struct Interception {
  PyObject* function;
  vectorcallfunc stock;  // null where the function takes a tuple
  Attempt attempt;
};

struct TorchNames {
  PyTypeObject* tensor;
  PyTypeObject* parameter;
  PyObject* count_elements;
  PyObject* is_mode_enabled;
  PyObject* set_compiler;
};

std::vector<Interception> interceptions;
binaryfunc stock_subscript = nullptr;
Attempt subscript_attempt;
TorchNames torch_names;
// An attempt reaches torch's own functions by their usual names.
thread_local bool is_attempting = false;

bool is_plain_tensor(PyObject* value) {
  return Py_IS_TYPE(value, torch_names.tensor) || Py_IS_TYPE(value, torch_names.parameter);
}

bool has_elements(PyObject* tensor, Py_ssize_t least) {
  const nb::object count = nb::steal(PyObject_CallOneArg(torch_names.count_elements, tensor));
  if (!count.is_valid()) PyErr_Clear();
  // While a call is traced, the count is a tensor or a symbol.
  return count.is_valid() && PyLong_CheckExact(count.ptr()) &&
         PyLong_AsSsize_t(count.ptr()) >= least;
}

/// Most calls of most programs end here, at a fraction of the cost of entering Python.
bool is_worth(const Attempt& attempt, PyObject* const* arguments, Py_ssize_t count) {
  const auto [position, least] = attempt.threshold.value_or(Threshold(count, 0));
  PyObject* sized = position < count ? arguments[position] : nullptr;
  if ((sized != nullptr && !is_plain_tensor(sized)) || is_attempting) return false;
  // A `TorchFunctionMode` would see every question that is put to a tensor.
  const nb::object has_mode = nb::steal(PyObject_CallNoArgs(torch_names.is_mode_enabled));
  return has_mode.ptr() == Py_False && (sized == nullptr || has_elements(sized, least));
}

/// A new reference to the attempt's result, which is None if it declines. Null on an error.
PyObject* attempted(PyObject* attempt, PyObject* const* arguments, std::size_t count,
                    PyObject* keywords) {
  // Within a compiled function, torch.compile would take the attempt for more code to compile.
  PyObject* compiler = nullptr;
  if (_PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) != _PyEval_EvalFrameDefault) {
    compiler = PyObject_CallOneArg(torch_names.set_compiler, Py_None);
    if (compiler == nullptr) return nullptr;
  }
  is_attempting = true;
  PyObject* result = PyObject_Vectorcall(attempt, arguments, count, keywords);
  is_attempting = false;
  if (compiler != nullptr) {
    const nb::error_scope pending;
    Py_XDECREF(PyObject_CallOneArg(torch_names.set_compiler, compiler));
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
  if (is_worth(found.attempt, arguments, PyVectorcall_NARGS(count))) {
    PyObject* result = attempted(found.attempt.function, arguments, count, keywords);
    if (result != Py_None) return result;
    Py_DECREF(result);
  }
  if (found.stock != nullptr) return found.stock(function, arguments, count, keywords);
  return call_with_tuple(function, arguments, PyVectorcall_NARGS(count), keywords);
}

/// Whether the subscript has the form `[rows, :]`.
bool keeps_columns(PyObject* index) {
  if (!PyTuple_CheckExact(index) || PyTuple_GET_SIZE(index) != 2) return false;
  PyObject* columns = PyTuple_GET_ITEM(index, 1);
  if (!PySlice_Check(columns)) return false;
  const auto* slice = reinterpret_cast<PySliceObject*>(columns);
  return slice->start == Py_None && slice->stop == Py_None && slice->step == Py_None;
}

PyObject* intercepted_subscript(PyObject* self, PyObject* index) {
  const bool has_colon = keeps_columns(index);
  const std::array arguments = {self, has_colon ? PyTuple_GET_ITEM(index, 0) : index,
                                has_colon ? Py_True : Py_False};
  if (is_worth(subscript_attempt, arguments.data(), 3)) {
    PyObject* result = attempted(subscript_attempt.function, arguments.data(), 3, nullptr);
    if (result != Py_None) return result;
    Py_DECREF(result);
  }
  return stock_subscript(self, index);
}

/// Null for anything but a built-in that takes a tuple: the interpreter has shortcuts to the
/// others.
vectorcallfunc* call_pointer_of(PyObject* function) {
  if (PyCFunction_Check(function) && (PyCFunction_GET_FLAGS(function) & METH_VARARGS) != 0) {
    return &reinterpret_cast<PyCFunctionObject*>(function)->vectorcall;
  }
  if (!Py_IS_TYPE(function, &PyMethodDescr_Type)) return nullptr;
  auto* method = reinterpret_cast<PyMethodDescrObject*>(function);
  return (method->d_method->ml_flags & METH_VARARGS) != 0 ? &method->vectorcall : nullptr;
}

PyTypeObject* as_type(nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }

void connect_interception(const nb::type_object& tensor, const nb::type_object& parameter,
                          const nb::callable& count_elements, const nb::callable& is_mode_enabled,
                          const nb::callable& set_eval_frame) {
  torch_names = {as_type(tensor.inc_ref()), as_type(parameter.inc_ref()),
                 count_elements.inc_ref().ptr(), is_mode_enabled.inc_ref().ptr(),
                 set_eval_frame.inc_ref().ptr()};
}

bool intercept_calls(nb::handle function, const nb::callable& attempt,
                     std::optional<Threshold> threshold) {
  vectorcallfunc* pointer = call_pointer_of(function.ptr());
  if (pointer == nullptr || *pointer == intercepted_call) return false;
  interceptions.push_back(
      {function.inc_ref().ptr(), *pointer, {attempt.inc_ref().ptr(), threshold}});
  *pointer = intercepted_call;
  return true;
}

bool intercept_subscripts(const nb::type_object& kind, const nb::type_object& base,
                          const nb::callable& attempt, Py_ssize_t least_entries) {
  PyMappingMethods* own = as_type(kind)->tp_as_mapping;
  const PyMappingMethods* inherited = as_type(base)->tp_as_mapping;
  if (own == nullptr || inherited == nullptr || own == inherited ||
      own->mp_subscript != inherited->mp_subscript) {
    return false;
  }
  stock_subscript = inherited->mp_subscript;
  subscript_attempt = {attempt.inc_ref().ptr(), Threshold(1, least_entries)};
  own->mp_subscript = intercepted_subscript;
  return true;
}

}  // namespace

void bind_interception(nb::module_& module) {
  module.def("connect_interception", connect_interception, "tensor"_a, "parameter"_a,
             "count_elements"_a, "is_mode_enabled"_a, "set_eval_frame"_a);
  module.def("intercept_calls", intercept_calls, "function"_a, "attempt"_a, "threshold"_a);
  module.def("intercept_subscripts", intercept_subscripts, "kind"_a, "base"_a, "attempt"_a,
             "least_entries"_a);
}

}  // namespace edgewise::bindings
