// archd-runtime HOW FILE KERNEL [THREADS]: loads an image as other people's programs do, and prints
// the driver's error code. HOW is one of the driver's functions, or:
//
//   tuned     cuModuleLoadDataEx with a limit on registers
//   runtime   as the CUDA runtime does. FILE is a library that nvcc built with -cudart=none.
//   dlsym     prints what dlsym finds, and loads nothing
#include <cuda.h>
#include <dlfcn.h>

#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>
#include <vector>

namespace {

std::vector<void*> wrappers;

CUresult LoadAsRuntime(const char* name) {
  auto* find = reinterpret_cast<decltype(&cuGetProcAddress)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  find("cuGetProcAddress", reinterpret_cast<void**>(&find), 12000, 0, nullptr);
  decltype(&cuLibraryLoadData) load = nullptr;
  find("cuLibraryLoadData", reinterpret_cast<void**>(&load), 12000, 0, nullptr);
  CUresult result = CUDA_ERROR_NOT_FOUND;
  for (void* wrapper : wrappers) {
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    CUfunction function = nullptr;
    result = load(&library, wrapper, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (result == CUDA_SUCCESS) result = cuLibraryGetKernel(&kernel, library, name);
    if (result == CUDA_SUCCESS) return cuKernelGetFunction(&function, kernel);
  }
  return result;
}

CUresult Load(const std::string& how, const char* path, const char* name) {
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  if (how == "runtime") return LoadAsRuntime(name);
  const std::string image = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  CUfunction function = nullptr;
  if (how.starts_with("cuLibrary")) {
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    CUresult result =
        how == "cuLibraryLoadData"
            ? cuLibraryLoadData(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0)
            : cuLibraryLoadFromFile(&library, path, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (result == CUDA_SUCCESS) result = cuLibraryGetKernel(&kernel, library, name);
    return result == CUDA_SUCCESS ? cuKernelGetFunction(&function, kernel) : result;
  }
  CUmodule module = nullptr;
  CUjit_option option = how == "tuned" ? CU_JIT_MAX_REGISTERS : CU_JIT_LOG_VERBOSE;
  void* value = nullptr;
  const CUresult result = how == "cuModuleLoad"       ? cuModuleLoad(&module, path)
                          : how == "cuModuleLoadData" ? cuModuleLoadData(&module, image.c_str())
                          : how == "cuModuleLoadFatBinary"
                              ? cuModuleLoadFatBinary(&module, image.c_str())
                              : cuModuleLoadDataEx(&module, image.c_str(), 1, &option, &value);
  return result == CUDA_SUCCESS ? cuModuleGetFunction(&function, module, name) : result;
}

// `path` is a library whose function `name` calls dlsym.
void ShowLookups(const char* path, const char* name) {
  const auto show = [](void* address) {
    const char* error = dlerror();
    Dl_info place{};
    std::cout << (dladdr(address, &place) != 0 ? place.dli_fname : error) << "\n";
  };
  auto* ask = reinterpret_cast<void* (*)(void*, const char*)>(dlsym(dlopen(path, RTLD_NOW), name));
  for (void* handle : {RTLD_DEFAULT, RTLD_NEXT, dlopen("libc.so.6", RTLD_NOW)}) {
    for (const char* symbol : {"fopen", "cuInit", "nothing", name}) {
      show(dlsym(handle, symbol));
      show(ask(handle, symbol));
    }
  }
  show(dlsym(dlopen("libc.so.6", RTLD_NOW), "cuModuleLoadData"));
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" void** __cudaRegisterFatBinary(void* wrapper) {
  wrappers.push_back(wrapper);
  return nullptr;
}
extern "C" void __cudaRegisterFatBinaryEnd() {}
extern "C" void __cudaUnregisterFatBinary() {}
extern "C" void __cudaRegisterFunction() {}
extern "C" void __cudaRegisterVar() {}
#pragma GCC visibility pop

int main(int argc, char** argv) {
  const std::string how = argv[1];
  if (how == "dlsym") {
    ShowLookups(argv[2], argv[3]);
    return 0;
  }
  if (how == "runtime" && dlopen(argv[2], RTLD_LAZY) == nullptr) std::cerr << dlerror() << "\n";
  cuInit(0);
  std::vector<CUresult> results(argc > 4 ? std::stoul(argv[4]) : 1);
  std::vector<std::jthread> threads;
  for (CUresult& result : results)
    threads.emplace_back([&] { result = Load(how, argv[2], argv[3]); });
  threads.clear();
  for (const CUresult result : results) std::cout << result << "\n";
}
