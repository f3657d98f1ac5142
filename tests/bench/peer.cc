// archd-peer: the work that archd is compared with, each as a process of its own that does nothing
// else.
//
//   nvrtc CUDA SOURCE OUT OPTION...   compiles for sm_90 with NVRTC, and writes the cubin
//   fetch SOURCE OPTION...            gets the same from archd
//   probe IMAGE KERNEL                loads and launches; prints the driver's error code
//   find SOURCE COUNT                 fetches for the device, and looks up k0, k1... by name
//   start HOW KERNEL CUDA FILE...     gets every file's kernel ready to launch, and prints the
//                                     milliseconds. HOW is archd, nvrtc, library or module; the
//                                     last two load ready cubins through that API.
#include <nvrtc.h>

#include <archd/archd.hpp>
#include <iostream>

#include "client/driver/driver.h"
#include "common/base/clock.h"
#include "common/base/files.h"

namespace archd::impl {
namespace {

std::string CompileWithNvrtc(const std::string& cuda, const std::string& source, Strings options) {
  static const SharedLibrary library = [&] {
    const std::string folder = IsFolder(cuda + "/lib64") ? cuda + "/lib64" : cuda + "/lib";
    for (const std::string& name : ListFolder(folder)) {
      if (name.starts_with("libnvrtc-builtins.so."))
        std::ignore = SharedLibrary(JoinPath(folder, name), Code::kInternal);
    }
    return SharedLibrary(folder + "/libnvrtc.so.13", Code::kInternal);
  }();
  // Its cache in the driver would turn a repeated run into something other than a compile.
  Append(options, {"-arch=sm_90", "-default-device", "--no-cache", "-I" + cuda + "/include",
                   "-I" + cuda + "/include/cccl"});
  nvrtcProgram program = nullptr;
  ARCHD_FUNCTION(library, nvrtcCreateProgram)
  (&program, ReadFile(source).c_str(), source.c_str(), 0, nullptr, nullptr);
  if (ARCHD_FUNCTION(library, nvrtcCompileProgram)(program, static_cast<int>(options.size()),
                                                   CStrings(options).data()) != NVRTC_SUCCESS) {
    Fail(Code::kCompile, "NVRTC rejects {}", source);
  }
  size_t size = 0;
  ARCHD_FUNCTION(library, nvrtcGetCUBINSize)(program, &size);
  std::string cubin(size, '\0');
  ARCHD_FUNCTION(library, nvrtcGetCUBIN)(program, cubin.data());
  ARCHD_FUNCTION(library, nvrtcDestroyProgram)(&program);
  return cubin;
}

CUresult Resolve(const std::string& image, const std::string& name, CUfunction& function) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUresult result = ARCHD_CU(cuLibraryLoadData)(&library, image.c_str(), nullptr, nullptr, 0,
                                                nullptr, nullptr, 0);
  if (result == CUDA_SUCCESS) result = ARCHD_CU(cuLibraryGetKernel)(&kernel, library, name.c_str());
  return result == CUDA_SUCCESS ? ARCHD_CU(cuKernelGetFunction)(&function, kernel) : result;
}

CUresult Probe(const std::string& path, const std::string& name) {
  Device::Current().EnsureContext();
  CUfunction function = nullptr;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1};
  // The driver is told no length, so what follows a cut-off image must be readable.
  CUresult result = Resolve(ReadFile(path) + std::string(1 << 20, '\0'), name, function);
  if (result == CUDA_SUCCESS)
    result = ARCHD_CU(cuLaunchKernelEx)(&config, function, nullptr, nullptr);
  return result == CUDA_SUCCESS ? ARCHD_CU(cuCtxSynchronize)() : result;
}

void Start(const std::string& how, const std::string& name, const std::string& cuda,
           const Strings& files) {
  Device::Current().EnsureContext();
  std::vector<archd::Module> modules;
  const auto start = Clock::now();
  if (how == "archd") {
    std::vector<archd::Request> requests(files.size());
    for (size_t i = 0; i < files.size(); ++i) requests[i].file = files[i];
    modules = archd::Client().LoadAll(requests);
    for (const archd::Module& module : modules) module.Kernel(name).Function();
  }
  for (const std::string& file : how == "archd" ? Strings() : files) {
    const std::string cubin = how == "nvrtc" ? CompileWithNvrtc(cuda, file, {}) : ReadFile(file);
    CUfunction function = nullptr;
    if (how == "module") {
      CUmodule module = nullptr;
      CheckDriver(ARCHD_CU(cuModuleLoadData)(&module, cubin.data()), "load");
      CheckDriver(ARCHD_CU(cuModuleGetFunction)(&function, module, name.c_str()), "resolve");
    } else {
      CheckDriver(Resolve(cubin, name, function), "load");
    }
  }
  std::cout << std::chrono::duration<double, std::milli>(Clock::now() - start).count() << '\n'
            << std::flush;
}

void Main(const Strings& words) {
  const auto from = [&](int index) { return Strings(words.begin() + index, words.end()); };
  if (words.at(1) == "nvrtc") {
    WriteFile(words.at(4), CompileWithNvrtc(words[2], words[3], from(5)));
  } else if (words[1] == "fetch") {
    archd::Client().Fetch({.file = words.at(2), .options = from(3), .target = "sm_90"});
  } else if (words[1] == "find") {
    const archd::Image image = archd::Client().Fetch({.file = words.at(2)});
    for (int i = 0; i < std::stoi(words.at(3)); ++i) image.Kernel(Format("k{}", i));
  } else if (words[1] == "probe") {
    std::cout << Probe(words.at(2), words.at(3)) << '\n' << std::flush;
  } else {
    Start(words.at(2), words.at(3), words.at(4), from(5));
  }
}

}  // namespace
}  // namespace archd::impl

int main(int argc, char** argv) {
  try {
    archd::impl::Main({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
