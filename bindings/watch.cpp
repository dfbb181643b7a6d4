// Seeing, at the cost of a few loads each, that no attribute in a list has been bound anew.
#include <cstdint>
#include <vector>

#include "views.h"

namespace edgewise::bindings {
namespace {

class WatchedAttribute {
 public:
  WatchedAttribute(nb::handle owner, nb::handle name) : owner_(nb::borrow(owner)) {
    PyObject* interned = name.inc_ref().ptr();
    PyUnicode_InternInPlace(&interned);
    name_ = nb::steal(interned);
    if (PyType_Check(owner.ptr())) {
      place_ = Place::in_class;
    } else if (PyModule_CheckExact(owner.ptr())) {
      place_ = Place::in_module;
    } else if (PyFunction_Check(owner.ptr()) && name.equal(nb::str("__code__"))) {
      place_ = Place::code;
    } else if (PyFunction_Check(owner.ptr()) && name.equal(nb::str("__defaults__"))) {
      place_ = Place::defaults;
    }
    value_ = nb::borrow(stored());
    if (place_ == Place::elsewhere) value_ = nb::getattr(owner_, name_, nb::none());
  }

  bool is_unchanged() const {
    if (place_ != Place::elsewhere) return stored() == value_.ptr();
    return nb::getattr(owner_, name_, nb::none()).is(value_);
  }

 private:
  enum class Place : std::uint8_t { in_class, in_module, code, defaults, elsewhere };

  /// Borrowed, or null. In a class it is the descriptor itself, such as a `classmethod`.
  PyObject* stored() const {
    PyObject* owner = owner_.ptr();
    switch (place_) {
      case Place::in_class:
        return _PyType_Lookup(reinterpret_cast<PyTypeObject*>(owner), name_.ptr());
      case Place::in_module:
        return PyDict_GetItemWithError(PyModule_GetDict(owner), name_.ptr());
      case Place::code:
        return PyFunction_GET_CODE(owner);
      case Place::defaults:
        return PyFunction_GET_DEFAULTS(owner);
      default:
        return nullptr;
    }
  }

  nb::object owner_;
  nb::object name_;
  nb::object value_;
  Place place_ = Place::elsewhere;
};

class Watch {
 public:
  using Attributes = nb::typed<nb::iterable, nb::typed<nb::tuple, nb::object, nb::str>>;

  explicit Watch(const Attributes& attributes) {
    for (const nb::handle pair : attributes) attributes_.emplace_back(pair[0], nb::str(pair[1]));
  }

  bool is_unchanged() const {
    for (const WatchedAttribute& attribute : attributes_) {
      if (!attribute.is_unchanged()) return false;
    }
    return true;
  }

 private:
  std::vector<WatchedAttribute> attributes_;
};

}  // namespace

void bind_watch(nb::module_& module) {
  nb::class_<Watch>(module, "Watch")
      .def(nb::init<const Watch::Attributes&>(), "attributes"_a)
      .def("is_unchanged", &Watch::is_unchanged);
}

}  // namespace edgewise::bindings
