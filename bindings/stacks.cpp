// Seeing where a Python program is, for `edgewise run --report`.
//
// In Python, a stack would change while it was read, a trace function would keep the program's
// locals alive and show in `sys.gettrace`, and torch.compile would compile the watcher.
#include <sys/resource.h>

#include <chrono>
#include <cstdint>
#include <thread>

#include "views.h"

namespace edgewise::bindings {
namespace {

/// A collection within `sys._current_frames` can deadlock, and would let other threads move on.
class NoCollection {
 public:
  NoCollection() = default;
  NoCollection(const NoCollection&) = delete;
  NoCollection& operator=(const NoCollection&) = delete;
  ~NoCollection() {
    if (was_enabled_) PyGC_Enable();
  }

 private:
  bool was_enabled_ = PyGC_Disable() != 0;
};

PyFrameObject* as_frame(nb::handle frame) { return reinterpret_cast<PyFrameObject*>(frame.ptr()); }

/// Innermost first: code, globals, offset, line, and `self` where the code is `method`.
nb::list stack_from(nb::object frame, nb::handle method) {
  static PyObject* const code_name = PyUnicode_InternFromString("f_code");
  static PyObject* const globals_name = PyUnicode_InternFromString("f_globals");
  static PyObject* const offset_name = PyUnicode_InternFromString("f_lasti");
  static PyObject* const caller_name = PyUnicode_InternFromString("f_back");
  nb::list stack;
  for (; !frame.is_none(); frame = nb::getattr(frame, caller_name)) {
    const nb::object code = nb::getattr(frame, code_name);
    const nb::object self =
        code.is(method) ? frame.attr("f_locals").attr("get")("self") : nb::none();
    stack.append(nb::make_tuple(code, nb::getattr(frame, globals_name),
                                nb::getattr(frame, offset_name),
                                PyFrame_GetLineNumber(as_frame(frame)), self));
  }
  return stack;
}

/// Python ends a thread that wakes after its shutdown by unwinding it, which nanobind cannot pass.
void take_interpreter(PyThreadState* state) {
  struct Parking {
    bool is_unwinding = true;
    ~Parking() {
      while (is_unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } parking;
  PyEval_RestoreThread(state);
  parking.is_unwinding = false;
}

/// Takes the GIL, and says whether another thread held it.
bool waits_for_interpreter(PyThreadState* state) {
#ifdef RUSAGE_THREAD
  rusage before{};
  rusage after{};
  getrusage(RUSAGE_THREAD, &before);
  take_interpreter(state);
  getrusage(RUSAGE_THREAD, &after);
  return after.ru_nvcsw != before.ru_nvcsw;  // Unlike a clock, this ignores being preempted.
#else
  const auto woken = std::chrono::steady_clock::now();
  take_interpreter(state);
  return std::chrono::steady_clock::now() - woken > std::chrono::microseconds(20);
#endif
}

nb::tuple stacks_after(double seconds, nb::handle method) {
#if PY_VERSION_HEX >= 0x030C0000
  // cProfile would mix this thread's calls with the program's.
  if (PyThreadState_Get()->tracing == 0) PyThreadState_EnterTracing(PyThreadState_Get());
#endif
  PyThreadState* state = PyEval_SaveThread();
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  const bool was_held = waits_for_interpreter(state);

  const NoCollection no_collection;
  const nb::dict frames = nb::cast<nb::dict>(nb::handle(PySys_GetObject("_current_frames"))());
  nb::dict stacks;
  for (const auto [thread, frame] : frames) stacks[thread] = stack_from(nb::borrow(frame), method);
  return nb::make_tuple(was_held, stacks);
}

bool is_compiler_watching() {
  return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) != _PyEval_EvalFrameDefault;
}

// What one call of `on_change` costs, in events.
constexpr std::int64_t kEventsForChange = 300;

struct Trace {
  PyObject* read_counter = nullptr;
  PyObject* on_change = nullptr;
  PyObject* method = nullptr;
  std::int64_t events_left = 0;
  std::int64_t counter = 0;
  int line = 0;  // that has been running since the last event
};

thread_local Trace trace;

void follow(nb::handle frame, int event) {
  const auto counter = nb::cast<std::int64_t>(nb::handle(trace.read_counter)());
  if (counter != trace.counter) {
    trace.counter = counter;
    trace.events_left -= kEventsForChange;
    const nb::object ran = event == PyTrace_CALL ? frame.attr("f_back") : nb::borrow(frame);
    const nb::object on_change = nb::borrow(trace.on_change);
    on_change(counter, stack_from(ran, trace.method), trace.line);
  }
  const nb::object next =
      event == PyTrace_RETURN
          ? nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(as_frame(frame))))
          : nb::borrow(frame);
  trace.line = next.is_valid() ? PyFrame_GetLineNumber(as_frame(next)) : 0;
}

std::int64_t stop_tracing();

int on_event(PyObject*, PyFrameObject* frame, int event, PyObject*) {
  if (--trace.events_left <= 0) {
    stop_tracing();
  } else if (event != PyTrace_EXCEPTION && !is_compiler_watching()) {
    try {
      follow(reinterpret_cast<PyObject*>(frame), event);
    } catch (nb::python_error& error) {  // such as KeyboardInterrupt
      error.restore();
      return -1;
    }
  }
  return 0;
}

std::int64_t stop_tracing() {
  if (PyThreadState_Get()->c_tracefunc == on_event) PyEval_SetTrace(nullptr, nullptr);
  Py_CLEAR(trace.read_counter);
  Py_CLEAR(trace.on_change);
  Py_CLEAR(trace.method);
  return trace.events_left;
}

bool start_tracing(const nb::callable& read_counter, const nb::callable& on_change,
                   nb::handle method, std::int64_t events) {
  stop_tracing();
  if (PyThreadState_Get()->c_tracefunc != nullptr) return false;  // a debugger's, say
  const auto counter = nb::cast<std::int64_t>(read_counter());
  trace = {read_counter.inc_ref().ptr(), on_change.inc_ref().ptr(), method.inc_ref().ptr(), events,
           counter};
  PyEval_SetTrace(on_event, nullptr);
  return true;
}

}  // namespace

void bind_stacks(nb::module_& module) {
  module.def(
      "stacks_after", stacks_after, "seconds"_a, "method"_a,
      "For a thread of its own. Sleeps, then gives whether the GIL was held, and all stacks.");
  module.def("start_tracing", start_tracing, "read_counter"_a, "on_change"_a, "method"_a,
             "events"_a,
             "For so many calls, lines and returns of this thread, tells where a counter moves.");
  module.def("stop_tracing", stop_tracing, "Gives the number of events that were left.");
  module.def("call_unless_compiled", [](const nb::callable& ours, const nb::callable& stock,
                                        const nb::args& args, const nb::kwargs& kwargs) {
    return (is_compiler_watching() ? stock : ours)(*args, **kwargs);
  });
}

}  // namespace edgewise::bindings
