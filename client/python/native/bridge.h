// What both halves of the extension need of Python's stable interface.
#pragma once

#include <Python.h>

#include <archd/archd.hpp>
#include <span>

namespace archd::python {

// Python's error indicator is set.
struct Raised {};

// Owns a reference. Making one from null throws Raised.
class Object {
 public:
  Object() = default;
  explicit Object(PyObject* object) : object_(object) {
    if (object == nullptr) throw Raised();
  }
  static Object Share(PyObject* object) { return Object(Py_NewRef(object)); }
  Object(Object&& other) noexcept : object_(other.Release()) {}
  Object& operator=(Object&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Object() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  PyObject* Release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_ = nullptr;
};

[[noreturn]] inline void Raise(PyObject* type, const std::string& message) {
  PyErr_SetString(type, message.c_str());
  throw Raised();
}

// Other threads run meanwhile.
auto Unlocked(const auto& work) {
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> state(PyEval_SaveThread(),
                                                                       PyEval_RestoreThread);
  return work();
}

inline uint64_t Unsigned(PyObject* object) {
  const uint64_t value = PyLong_AsUnsignedLongLong(Object(PyNumber_Index(object)).get());
  if (value == UINT64_MAX && PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

// A capsule's name is its type's, so that one kind cannot pass for another.
template <class T>
T& Unwrap(PyObject* capsule) {
  void* value = PyCapsule_GetPointer(capsule, typeid(T).name());
  if (value == nullptr) throw Raised();
  return *static_cast<T*>(value);
}

template <class T>
Object Wrap(T value) {
  return Object(PyCapsule_New(new T(std::move(value)), typeid(T).name(), [](PyObject* capsule) {
    T* owned = &Unwrap<T>(capsule);
    if constexpr (std::is_same_v<T, Batch> || std::is_same_v<T, Module>) {
      Unlocked([owned] { delete owned; });  // It may wait for a thread, or for the device.
    } else {
      delete owned;
    }
  }));
}

using Arguments = std::span<PyObject* const>;

LaunchConfig ReadLaunch(PyObject* grid, PyObject* block, PyObject* shared_bytes, PyObject* cluster);
// kernel, binder, kinds
Object Bind(Arguments arguments);
// bound kernel, grid, block, arguments, shared bytes, stream, cluster, cooperative, dependent
Object Launch(Arguments arguments);

}  // namespace archd::python
