// archd._native: the library's handles as capsules. _native.pyi lists the functions.
#include <cstring>

#include "bridge.h"

namespace archd::python {
namespace {

Object Text(const char* text) {
  return Object(PyUnicode_DecodeUTF8(text, strlen(text), "replace"));
}

std::string ReadText(PyObject* object, const char* what) {
  if (object == Py_None) return {};
  const Object text(PyOS_FSPath(object)
                        ?: PyErr_Format(PyExc_TypeError, "%s must be text, not %R", what, object));
  const Object bytes =
      PyBytes_Check(text.get())
          ? Object::Share(text.get())
          : Object(PyUnicode_AsEncodedString(text.get(), "utf-8", "surrogateescape"));
  return {PyBytes_AsString(bytes.get()), static_cast<size_t>(PyBytes_Size(bytes.get()))};
}

std::vector<std::string> ReadList(PyObject* object, const char* what) {
  if (PyUnicode_Check(object))
    Raise(PyExc_TypeError, std::string(what) + " must be a list of texts, not one text");
  const Object items(PySequence_Tuple(object));
  std::vector<std::string> list;
  for (Py_ssize_t i = 0; i < PyTuple_Size(items.get()); ++i)
    list.push_back(ReadText(PyTuple_GetItem(items.get(), i), what));
  return list;
}

std::map<std::string, std::string> ReadMap(PyObject* object, const char* what) {
  std::map<std::string, std::string> map;
  if (object == Py_None) return map;
  const Object items(PyMapping_Items(object));
  for (Py_ssize_t i = 0; i < PyList_Size(items.get()); ++i) {
    const std::vector<std::string> pair = ReadList(PyList_GetItem(items.get(), i), what);
    map[pair.at(0)] = pair.at(1);
  }
  return map;
}

Request ReadRequest(PyObject* object) {
  constexpr Py_ssize_t kFields = 13;
  if (!PyTuple_Check(object) || PyTuple_Size(object) != kFields)
    Raise(PyExc_TypeError, "a request must be an archd.Request");
  Py_ssize_t field = 0;
  const auto next = [&] { return PyTuple_GetItem(object, field++); };
  return {ReadText(next(), "file"),   ReadText(next(), "source"),       ReadText(next(), "name"),
          ReadMap(next(), "headers"), ReadList(next(), "options"),      ReadList(next(), "kernels"),
          ReadList(next(), "link"),   ReadText(next(), "compiler"),     ReadText(next(), "toolkit"),
          ReadText(next(), "needs"),  ReadText(next(), "virtual_arch"), ReadText(next(), "target"),
          ReadText(next(), "driver")};
}

Object Describe(const KernelInfo& info) {
  Object sizes(PyTuple_New(info.parameter_count));
  for (size_t i = 0; i < info.parameter_count; ++i)
    PyTuple_SetItem(sizes.get(), i, PyLong_FromLong(info.parameter_sizes[i]));
  return Object(Py_BuildValue("OOOsIIIII", Text(info.symbol).get(), Text(info.signature).get(),
                              sizes.get(), info.parameter_kinds, info.registers, info.shared_bytes,
                              info.local_bytes, info.spill_bytes, info.largest_block));
}

Object Version(Arguments /*arguments*/) { return Text(archd_version()); }

Object NewClient(Arguments arguments) { return Wrap(Client(ReadMap(arguments[0], "settings"))); }

Object Start(Arguments arguments) {
  const Client& client = Unwrap<Client>(arguments[0]);
  const Object items(PySequence_Tuple(arguments[1]));
  std::vector<Request> requests;
  for (Py_ssize_t i = 0; i < PyTuple_Size(items.get()); ++i)
    requests.push_back(ReadRequest(PyTuple_GetItem(items.get(), i)));
  LoadOptions options{.cache_only = PyObject_IsTrue(arguments[3]) == 1};
  if (arguments[2] != Py_None)
    options.device = std::min<uint64_t>(Unsigned(arguments[2]), INT32_MAX);
  if (arguments[4] != Py_None) options.timeout = std::chrono::milliseconds(Unsigned(arguments[4]));
  return Wrap(Unlocked([&] { return client.Start(requests, options); }));
}

// Ctrl-C is noticed within a moment.
auto Await(const auto& poll) {
  while (true) {
    if (const auto result = Unlocked([&] { return poll(std::chrono::milliseconds(50)); }))
      return result;
    if (PyErr_CheckSignals() != 0) throw Raised();
  }
}

Object Ready(Arguments arguments) {
  return Object(PyBool_FromLong(Unwrap<Batch>(arguments[0]).Ready(Unsigned(arguments[1])) ? 1 : 0));
}

Object Finished(Arguments arguments) {
  const Batch& batch = Unwrap<Batch>(arguments[0]);
  const size_t place = Unsigned(arguments[1]);
  return Object(PyLong_FromSize_t(*Await([&](auto wait) { return batch.Finished(place, wait); })));
}

Object Fetch(Arguments arguments) {
  const Batch& batch = Unwrap<Batch>(arguments[0]);
  const size_t index = Unsigned(arguments[1]);
  if (!batch.Ready(index)) Await([&](auto wait) { return batch.Ready(index, wait); });
  return Wrap(batch.Fetch(index));
}

Object ImageFacts(Arguments arguments) {
  const ImageInfo info = Unwrap<Image>(arguments[0]).Info();
  return Object(Py_BuildValue("ssssOOn", info.arch, info.origin, info.compiler, info.toolkit,
                              Text(info.log).get(), info.fallback != 0 ? Py_True : Py_False,
                              info.kernel_count));
}

Object ImageBytes(Arguments arguments) {
  const std::string_view bytes = Unwrap<Image>(arguments[0]).Bytes();
  return Object(PyBytes_FromStringAndSize(bytes.data(), bytes.size()));
}

Object ImageKernel(Arguments arguments) {
  const Image& image = Unwrap<Image>(arguments[0]);
  return Describe(PyLong_Check(arguments[1]) ? image.Kernel(Unsigned(arguments[1]))
                                             : image.Kernel(ReadText(arguments[1], "name")));
}

Object CheckLaunch(Arguments arguments) {
  const LaunchConfig config = ReadLaunch(arguments[2], arguments[3], arguments[4], arguments[5]);
  return Text(
      Unwrap<Image>(arguments[0]).CheckLaunch(ReadText(arguments[1], "name"), config).c_str());
}

Object Load(Arguments arguments) {
  const Image& image = Unwrap<Image>(arguments[0]);
  return Wrap(Unlocked([&] { return Module(image); }));
}

Object FindKernel(Arguments arguments) {
  const Module& module = Unwrap<Module>(arguments[0]);
  const std::string name = ReadText(arguments[1], "name");
  return Wrap(Unlocked([&] { return module.Kernel(name); }));
}

Object FindVariable(Arguments arguments) {
  const Module& module = Unwrap<Module>(arguments[0]);
  const std::string name = ReadText(arguments[1], "name");
  const Variable variable = Unlocked([&] { return module.Variable(name); });
  return Object(Py_BuildValue("Kn", variable.address, variable.bytes));
}

Object ModuleHandle(Arguments arguments) {
  return Object(PyLong_FromVoidPtr(Unwrap<Module>(arguments[0]).Handle()));
}

Object KernelFacts(Arguments arguments) { return Describe(Unwrap<Kernel>(arguments[0]).Info()); }

Object Function(Arguments arguments) {
  const Kernel& kernel = Unwrap<Kernel>(arguments[0]);
  return Object(PyLong_FromVoidPtr(Unlocked([&] { return kernel.Function(); })));
}

Object BestLaunch(Arguments arguments) {
  const LaunchConfig config = Unwrap<Kernel>(arguments[0]).BestLaunch(Unsigned(arguments[1]));
  return Object(Py_BuildValue("II", config.grid.x, config.block.x));
}

void RaiseOurs(const Error& error) {
  try {
    const Object errors(PyImport_ImportModule("archd._errors"));
    const Object raised(PyObject_CallMethod(errors.get(), "from_status", "iO", error.status(),
                                            Text(error.what()).get()));
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(raised.get())), raised.get());
  } catch (const Raised&) {
  }
}

template <Object (*kFunction)(Arguments), Py_ssize_t kCount>
PyMethodDef Method(const char* name) {
  const auto entry =
      +[](PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) -> PyObject* {
    try {
      if (count != kCount) Raise(PyExc_TypeError, "wrong number of arguments");
      return kFunction({arguments, kCount}).Release();
    } catch (const Raised&) {
    } catch (const Error& error) {
      RaiseOurs(error);
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)), METH_FASTCALL,
          nullptr};
}

}  // namespace
}  // namespace archd::python

PyMODINIT_FUNC PyInit__native() {
  using namespace archd::python;
  static std::array methods = {Method<Version, 0>("version"),
                               Method<NewClient, 1>("client"),
                               Method<Start, 5>("start"),
                               Method<Ready, 2>("ready"),
                               Method<Finished, 2>("finished"),
                               Method<Fetch, 2>("fetch"),
                               Method<ImageFacts, 1>("image_facts"),
                               Method<ImageBytes, 1>("image_bytes"),
                               Method<ImageKernel, 2>("image_kernel"),
                               Method<CheckLaunch, 6>("check_launch"),
                               Method<Load, 1>("load"),
                               Method<FindKernel, 2>("kernel"),
                               Method<FindVariable, 2>("variable"),
                               Method<ModuleHandle, 1>("module_handle"),
                               Method<KernelFacts, 1>("kernel_facts"),
                               Method<Function, 1>("function"),
                               Method<BestLaunch, 2>("best_launch"),
                               Method<Bind, 3>("bind"),
                               Method<Launch, 9>("launch"),
                               PyMethodDef{}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "archd._native", nullptr, -1, methods.data()};
  return PyModule_Create(&module);
}
