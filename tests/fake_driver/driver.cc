#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <map>
#include <sstream>
#include <utility>

#include "tests/fake_driver/fake_driver.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name):
// these are the driver's names.
struct CUctx_st {
  int device;
};
struct CUstream_st {
  CUcontext context;
};
struct CUevent_st {
  CUcontext context;
  CUstream recorded_on = nullptr;
};
struct CUkern_st {
  struct Attributes {
    int shared_bytes = 48 << 10;
    bool large_clusters = false;
  };
  CUlib_st* library;
  std::array<Attributes, 4> on_device{};
};
struct CUlib_st {
  std::vector<fake::Entry> entries;
  std::map<std::string, CUkern_st> kernels;
};

namespace {

pid_t initialised_by = 0;
thread_local CUcontext current = nullptr;
thread_local std::vector<CUcontext> pushed;
std::list<CUstream_st> streams;

// A handle that cuStreamCreate did not make counts as a default stream.
CUcontext ContextOf(CUstream stream) {
  for (const CUstream_st& made : streams) {
    if (&made == stream) return made.context;
  }
  return current;
}

std::vector<std::string> List(const char* variable, const char* usual) {
  std::istringstream text(std::getenv(variable) != nullptr ? std::getenv(variable) : usual);
  std::vector<std::string> items;
  for (std::string item; std::getline(text, item, ',');) items.push_back(item);
  return items;
}

// "12.4" gives 124.
int Tenths(const std::string& text) { return std::stoi(text) * 10 + text.back() - '0'; }

std::vector<int> Visible() {
  const std::vector<std::string> all = List("FAKE_GPUS", "9.0");
  std::vector<int> visible;
  for (const std::string& name : List("CUDA_VISIBLE_DEVICES", "0,1,2,3")) {
    const size_t index = std::stoul(name.substr(name.starts_with("GPU-") ? 4 : 0));
    if (index >= all.size()) break;
    visible.push_back(Tenths(all[index]));
  }
  return visible;
}

int Version() {
  const int tenths = Tenths(List("FAKE_DRIVER", "13.0")[0]);
  return tenths / 10 * 1000 + tenths % 10 * 10;
}

int MaxSharedBytes(int sm) {
  return (sm == 90 || sm == 100 ? 227 : sm == 80 ? 163 : sm >= 86 ? 99 : 48) << 10;
}

CUresult Choose(const CUlib_st* library, const fake::Entry*& entry, CUcontext context = current) {
  return fake::Choose(library->entries, Visible().at(context != nullptr ? context->device : 0),
                      Version(), entry);
}

CUresult CheckFunction(const CUkern_st* kernel, CUcontext context = current) {
  const fake::Entry* entry = nullptr;
  const CUresult result =
      context == nullptr ? CUDA_ERROR_INVALID_CONTEXT : Choose(kernel->library, entry, context);
  if (result != CUDA_SUCCESS) return result;
  if (std::getenv("FAKE_REPORT") != nullptr)
    std::printf("%s %d\n", entry->is_ptx ? "ptx" : "cubin", entry->sm);
  if (const char* path = std::getenv("FAKE_KEEP")) std::ofstream(path) << entry->payload;
  return result;
}

template <class T>
CUresult Give(T* result, T value) {
  if (initialised_by != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace

// A test may set this to see what is launched.
__attribute__((visibility("default"))) void (*fake_launch_hook)(const CUlaunchConfig*,
                                                                void**) = nullptr;

// The same for each stream that is made to wait for another.
__attribute__((visibility("default"))) void (*fake_wait_hook)(CUstream waiting,
                                                              CUstream awaited) = nullptr;

CUresult cuInit(unsigned /*flags*/) {
  if (initialised_by == 0) initialised_by = getpid();
  if (initialised_by != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  if (List("FAKE_GPUS", "9.0") == std::vector<std::string>{"stub"}) return CUDA_ERROR_STUB_LIBRARY;
  return Visible().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) { return Give(version, Version()); }
CUresult cuGetErrorName(CUresult /*error*/, const char** name) { return Give(name, "CUDA_ERROR"); }
CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  return Give(text, "from the fake driver");
}

CUresult cuDeviceGetCount(int* count) { return Give(count, static_cast<int>(Visible().size())); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return Give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::strncpy(name, "Fake GPU", size);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return Give(value, 132);
  const int sm = Visible().at(device);
  return Give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? sm / 10 : sm % 10);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  static std::array<CUctx_st, 4> primary{{{0}, {1}, {2}, {3}}};
  return Give(context, &primary.at(device));
}
CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return Give(&current, context); }
CUresult cuCtxGetCurrent(CUcontext* context) { return Give(context, current); }
CUresult cuCtxGetDevice(CUdevice* device) {
  return current == nullptr ? CUDA_ERROR_INVALID_CONTEXT : Give(device, current->device);
}
CUresult cuCtxSynchronize() {
  return current == nullptr ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  pushed.push_back(current);
  return Give(&current, context);
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = std::exchange(current, pushed.back());
  pushed.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return Give(stream, &streams.emplace_back(CUstream_st{current}));
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return ContextOf(stream) == nullptr ? CUDA_ERROR_INVALID_CONTEXT
                                      : Give(context, ContextOf(stream));
}
CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return current == nullptr ? CUDA_ERROR_INVALID_CONTEXT : Give(event, new CUevent_st{current});
}
CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (event->context != ContextOf(stream)) return CUDA_ERROR_INVALID_HANDLE;
  return Give(&event->recorded_on, stream);
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  if (fake_wait_hook != nullptr) fake_wait_hook(stream, event->recorded_on);
  return CUDA_SUCCESS;
}

// The memory of device N starts at (N + 1) << 40.
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto device = static_cast<int>(address >> 40) - 1;
  if (device < 0) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
    return Give(static_cast<CUmemorytype*>(value), CU_MEMORYTYPE_DEVICE);
  return Give(static_cast<int*>(value),
              attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? device : 0);
}

// Like the real one, it takes an image for any GPU here, and fails only when a kernel is asked for.
CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* /*options*/,
                           void** /*values*/, unsigned /*count*/,
                           CUlibraryOption* /*library_options*/, void** /*library_values*/,
                           unsigned /*library_count*/) {
  std::vector<fake::Entry> entries;
  const CUresult result = fake::ReadImage(static_cast<const char*>(image), entries);
  if (result == CUDA_SUCCESS) *library = new CUlib_st{entries};
  return result;
}
CUresult cuLibraryUnload(CUlibrary library) {
  delete library;
  return CUDA_SUCCESS;
}
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  const fake::Entry* entry = nullptr;
  CUresult result = CUDA_ERROR_NO_BINARY_FOR_GPU;
  for (const int sm : Visible()) {
    if (result != CUDA_SUCCESS) result = fake::Choose(library->entries, sm, Version(), entry);
  }
  if (result != CUDA_SUCCESS) return result;
  if (!fake::Defines(*entry, name)) return CUDA_ERROR_NOT_FOUND;
  return Give(kernel, &library->kernels.try_emplace(name, CUkern_st{library}).first->second);
}
CUresult cuLibraryGetManaged(CUdeviceptr* /*address*/, size_t* /*bytes*/, CUlibrary /*library*/,
                             const char* /*name*/) {
  return CUDA_ERROR_NOT_FOUND;
}
CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* /*bytes*/, CUlibrary library,
                            const char* name) {
  const fake::Entry* entry = nullptr;
  if (const CUresult result = Choose(library, entry); result != CUDA_SUCCESS) return result;
  return fake::Defines(*entry, name) ? Give(address, CUdeviceptr{0x1000}) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  *function = reinterpret_cast<CUfunction>(kernel);
  return CheckFunction(kernel);
}
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute /*attribute*/, CUkernel kernel,
                              CUdevice device) {
  return Give(value, kernel->on_device.at(device).shared_bytes);
}
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice device) {
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    return Give(&kernel->on_device.at(device).large_clusters, value != 0);
  return value > MaxSharedBytes(Visible().at(device))
             ? CUDA_ERROR_INVALID_VALUE
             : Give(&kernel->on_device.at(device).shared_bytes, value);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction /*function*/,
                                                     int threads, size_t /*shared*/) {
  return Give(blocks, std::min(2048 / threads, 32));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** /*extra*/) {
  const auto* kernel = reinterpret_cast<const CUkern_st*>(function);
  // A kernel of a library runs in its stream's context, whichever is current.
  CUcontext context = ContextOf(config->hStream);
  if (const CUresult result = CheckFunction(kernel, context); result != CUDA_SUCCESS) return result;
  const CUkern_st::Attributes& allowed = kernel->on_device.at(context->device);
  const uint64_t threads = uint64_t{config->blockDimX} * config->blockDimY * config->blockDimZ;
  const uint64_t blocks = uint64_t{config->gridDimX} * config->gridDimY * config->gridDimZ;
  if (threads == 0 || threads > 1024 || blocks == 0 || config->gridDimY > 65535 ||
      config->sharedMemBytes > static_cast<unsigned>(allowed.shared_bytes)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const CUlaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE &&
        blocks > 132 * std::min<uint64_t>(2048 / threads, 32)) {
      return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    }
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
    const unsigned size = attribute.value.clusterDim.x;
    if (size > (allowed.large_clusters ? 16U : 8U) || config->gridDimX % size != 0)
      return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }
  if (fake_launch_hook != nullptr) fake_launch_hook(config, arguments);
  return CUDA_SUCCESS;
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* /*options*/,
                               void** /*values*/, unsigned /*count*/,
                               CUlibraryOption* /*library_options*/, void** /*library_values*/,
                               unsigned /*library_count*/) {
  const std::string image = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  return cuLibraryLoadData(library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
}
CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return cuLibraryLoadFromFile(reinterpret_cast<CUlibrary*>(module), path, nullptr, nullptr, 0,
                               nullptr, nullptr, 0);
}
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return cuLibraryLoadData(reinterpret_cast<CUlibrary*>(module), image, nullptr, nullptr, 0,
                           nullptr, nullptr, 0);
}
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*count*/,
                            CUjit_option* /*options*/, void** /*values*/) {
  return cuModuleLoadData(module, image);
}
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return cuModuleLoadData(module, image);
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  CUkernel kernel = nullptr;
  const CUresult result = cuLibraryGetKernel(&kernel, reinterpret_cast<CUlibrary>(module), name);
  return result == CUDA_SUCCESS ? cuKernelGetFunction(function, kernel) : result;
}

CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* /*status*/) {
  const std::string_view wanted = name;
  *function = wanted == "cuGetProcAddress"    ? reinterpret_cast<void*>(cuGetProcAddress)
              : wanted == "cuLibraryLoadData" ? reinterpret_cast<void*>(cuLibraryLoadData)
                                              : nullptr;
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
