// Launching. Arguments of the types that the last launch had take a short way here; all else, and
// every complaint, is left to archd._arguments.Binder.
#include <cstring>

#include "bridge.h"

namespace archd::python {
namespace {

// As Binder.classify numbers them. The arrays are bits of a mask.
enum Way { kConvert = 0, kCupy = 1, kTorch = 2, kBuffer = 4 };

struct Parameter {
  char kind;
  size_t size;
  size_t offset;
  Object type;
  Way way = kConvert;
  Object dtype;
};

struct Bound {
  Kernel kernel;
  Object binder;
  std::vector<Parameter> parameters;
  size_t bytes = 0;
};

template <size_t kSize>
struct Name {
  // NOLINTNEXTLINE(google-explicit-constructor)
  constexpr Name(const char (&name)[kSize]) { std::copy_n(name, kSize, text); }
  char text[kSize];
};

template <Name kName>
PyObject* Interned() {
  static PyObject* const name = PyUnicode_InternFromString(kName.text);
  return name;
}
template <Name kName>
Object Get(PyObject* object) {
  return Object(PyObject_GetAttr(object, Interned<kName>()));
}
template <Name kName>
Object Call(PyObject* object, auto... arguments) {
  return Object(PyObject_CallMethodObjArgs(object, Interned<kName>(), arguments..., nullptr));
}
Object Number(size_t value) { return Object(PyLong_FromSize_t(value)); }

Dim ReadDim(PyObject* object, const char* what) {
  std::array<uint64_t, 3> sizes = {1, 1, 1};
  const bool several = PyTuple_Check(object) || PyList_Check(object);
  const Py_ssize_t count = several ? PySequence_Size(object) : 1;
  try {
    if (count < 1 || count > 3) throw Raised();
    for (Py_ssize_t i = 0; i < count; ++i)
      sizes[i] = Unsigned(several ? Object(PySequence_GetItem(object, i)).get() : object);
  } catch (const Raised&) {
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "%s must be one to three positive integers, not %R", what,
                 object);
    throw;
  }
  return {sizes[0], sizes[1], sizes[2]};
}

bool PutNumber(PyObject* value, const Parameter& parameter, char* place) {
  if (parameter.kind == 'f' && (PyFloat_CheckExact(value) || PyLong_CheckExact(value))) {
    const double wide = PyFloat_AsDouble(value);
    if (wide == -1 && PyErr_Occurred() != nullptr) throw Raised();
    const auto narrow = static_cast<float>(wide);
    if (parameter.size != sizeof wide && parameter.size != sizeof narrow) return false;
    std::memcpy(place, parameter.size == sizeof wide ? static_cast<const void*>(&wide) : &narrow,
                parameter.size);
    return true;
  }
  if (!PyLong_CheckExact(value) || strchr("isu", parameter.kind) == nullptr || parameter.size > 8)
    return false;
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow != 0 || number < 0 || number >> (parameter.size * 8 - 1) != 0) return false;
  std::memcpy(place, &number, parameter.size);
  return true;
}

void PutBuffer(PyObject* value, const Parameter& parameter, char* place) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(value, &buffer, PyBUF_SIMPLE) != 0) throw Raised();
  const bool fits = std::cmp_equal(buffer.len, parameter.size);
  if (fits) std::memcpy(place, buffer.buf, parameter.size);
  PyBuffer_Release(&buffer);
  if (!fits) Raise(PyExc_TypeError, "an argument has another size than its parameter");
}

CUstream_st* AsStream(const Object& handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<CUstream_st*>(Unsigned(handle.get()));
}

// Returns the library's bit if the value is an array. If it names a stream of its own, that goes
// into `streams`, a list that is made when first needed.
int Put(Bound& bound, size_t index, PyObject* value, int device, Object& streams, char* place) {
  Parameter& parameter = bound.parameters[index];
  if (PutNumber(value, parameter, place)) return 0;
  auto* type = reinterpret_cast<PyObject*>(Py_TYPE(value));
  Way way = parameter.way;  // Whenever Python code runs, another thread may launch.
  if (parameter.type.get() != type) {
    way = static_cast<Way>(
        Unsigned(Call<"classify">(bound.binder.get(), Number(index).get(), value).get()));
    const Object previous = std::exchange(parameter.type, Object::Share(type));
    parameter.way = way;
  }
  if (way == kBuffer) {
    PutBuffer(value, parameter, place);
    return 0;
  }
  if (way == kConvert) {
    if (streams.get() == nullptr) streams = Object(PyList_New(0));
    PutBuffer(Call<"convert">(bound.binder.get(), Number(index).get(), value, Number(device).get(),
                              streams.get())
                  .get(),
              parameter, place);
    return 0;
  }
  Object dtype = Get<"dtype">(value);
  const Object memory = way == kCupy ? Get<"data">(value) : Object();
  const Object owner = way == kCupy ? Get<"device_id">(memory.get()) : Call<"get_device">(value);
  const Object dense = way == kCupy ? Get<"_c_contiguous">(value) : Call<"is_contiguous">(value);
  if (dtype.get() != parameter.dtype.get() || dense.get() != Py_True ||
      PyLong_AsLong(owner.get()) != device) {
    Call<"check_array">(bound.binder.get(), Number(index).get(), value, owner.get(), dense.get(),
                        Number(device).get());
    parameter.dtype = std::move(dtype);
  }
  const uint64_t address =
      Unsigned((way == kCupy ? Get<"ptr">(memory.get()) : Call<"data_ptr">(value)).get());
  std::memcpy(place, &address, std::min(sizeof address, parameter.size));
  return way;
}

}  // namespace

LaunchConfig ReadLaunch(PyObject* grid, PyObject* block, PyObject* shared_bytes,
                        PyObject* cluster) {
  return {.grid = ReadDim(grid, "grid"),
          .block = ReadDim(block, "block"),
          .shared_bytes = Unsigned(shared_bytes),
          .cluster = cluster == Py_None ? Dim(0) : ReadDim(cluster, "cluster")};
}

Object Bind(Arguments arguments) {
  Bound bound{Unwrap<Kernel>(arguments[0]), Object::Share(arguments[1])};
  const KernelInfo info = bound.kernel.Info();
  for (size_t index = 0; index < info.parameter_count; ++index) {
    const Py_UCS4 kind = PyUnicode_ReadChar(arguments[2], index);
    if (kind > 'z') throw Raised();
    bound.parameters.push_back({static_cast<char>(kind), info.parameter_sizes[index], bound.bytes});
    bound.bytes += (info.parameter_sizes[index] + 15) / 16 * 16;
  }
  return Wrap(std::move(bound));
}

Object Launch(Arguments arguments) {
  Bound& bound = Unwrap<Bound>(arguments[0]);
  LaunchConfig config = ReadLaunch(arguments[1], arguments[2], arguments[4], arguments[6]);
  const size_t count = bound.parameters.size();
  const Object values =
      PyTuple_CheckExact(arguments[3]) && std::cmp_equal(PyTuple_Size(arguments[3]), count)
          ? Object::Share(arguments[3])
          : Call<"as_tuple">(bound.binder.get(), arguments[3]);
  PyObject* const binder = bound.binder.get();
  const bool stream_given = arguments[5] != Py_None;
  Object stream = stream_given ? Call<"stream_handle">(binder, arguments[5]) : Number(0);
  int device = 0;
  detail::Check(archd_kernel_stream_device(bound.kernel.get(), AsStream(stream), &device));
  std::vector<char> bytes(bound.bytes);
  std::vector<void*> places(count);
  std::vector<size_t> sizes(count);
  size_t libraries = 0;
  Object array_streams;
  for (size_t index = 0; index < count; ++index) {
    char* place = &bytes[bound.parameters[index].offset];
    libraries |= Put(bound, index, Object::Share(PyTuple_GetItem(values.get(), index)).get(),
                     device, array_streams, place);
    places[index] = place;
    sizes[index] = bound.parameters[index].size;
  }
  const bool must_order = array_streams.get() != nullptr && PyList_Size(array_streams.get()) > 0;
  if (!stream_given) {
    stream = Call<"current_stream">(binder, Number(libraries).get(), Number(device).get(),
                                    must_order ? array_streams.get() : Py_None);
  }
  if (must_order) Call<"order_before">(binder, stream.get(), array_streams.get());
  config.stream = AsStream(stream);
  config.cooperative = PyObject_IsTrue(arguments[7]) == 1;
  config.dependent = PyObject_IsTrue(arguments[8]) == 1;
  const archd_launch launch = detail::ToC(config);
  detail::Check(Unlocked([&] {
    return archd_kernel_launch(bound.kernel.get(), &launch, places.data(), sizes.data(), count);
  }));
  if (must_order) Call<"order_after">(binder, stream.get(), array_streams.get());
  return Object::Share(Py_None);
}

}  // namespace archd::python
