// libarchd-shim.so: stands between a program and the driver's functions that load images.
//
// A program that links to the driver finds these functions by their names. The CUDA runtime, also
// a static one, asks dlsym for cuGetProcAddress, and that for the rest. This file needs only libc.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "client/shim/swap.h"

#undef cuGetProcAddress
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name):
// these are the driver's names.
extern "C" __attribute__((visibility("default"))) CUresult cuGetProcAddress(const char* name,
                                                                            void** function,
                                                                            int version,
                                                                            cuuint64_t flags);

namespace archd::shim {
namespace {

using Dlsym = void* (*)(void*, const char*);

Dlsym RealDlsym() {
  static constinit std::atomic<Dlsym> real = nullptr;
  if (real == nullptr) real = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5"));
  return real;
}

// What the name would mean without this library.
void* Next(const char* name) {
  if (void* next = RealDlsym()(RTLD_NEXT, name)) return next;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver != nullptr ? RealDlsym()(driver, name) : RealDlsym()(RTLD_NEXT, name);
}

struct Hook {
  const char* name;
  void* ours;
  std::atomic<void*> real = nullptr;
};

#define ARCHD_HOOK(name) \
  Hook { #name, reinterpret_cast<void*>(name) }
std::array hooks = {ARCHD_HOOK(cuGetProcAddress),   ARCHD_HOOK(cuGetProcAddress_v2),
                    ARCHD_HOOK(cuLibraryLoadData),  ARCHD_HOOK(cuLibraryLoadFromFile),
                    ARCHD_HOOK(cuModuleLoad),       ARCHD_HOOK(cuModuleLoadData),
                    ARCHD_HOOK(cuModuleLoadDataEx), ARCHD_HOOK(cuModuleLoadFatBinary)};

Hook* HookNamed(const char* name) {
  if (name == nullptr || name[0] != 'c' || name[1] != 'u') return nullptr;
  for (Hook& hook : hooks) {
    // Another library's constructor may call dlsym before `hooks` is filled.
    if (hook.name != nullptr && strcmp(hook.name, name) == 0) return &hook;
  }
  return nullptr;
}

CUresult Absent() { return CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND; }

void* Real(const char* name) {
  Hook& hook = *HookNamed(name);
  if (hook.real == nullptr) hook.real = Next(name);
  return hook.real != nullptr ? hook.real.load() : reinterpret_cast<void*>(Absent);
}
#define ARCHD_REAL(name) reinterpret_cast<decltype(&(name))>(archd::shim::Real(#name))

// Another preloaded library that asks for the driver's function gets it, since ours calls theirs.
void* HookedDlsym(void* handle, const char* name) {
  void* found = handle == RTLD_DEFAULT ? Next(name) : RealDlsym()(handle, name);
  void* ours = HookNamed(name)->ours;
  return found != nullptr && (found == ours || found == Real(name)) ? ours : found;
}

// In a later CUDA, these names may have other parameters.
CUresult Redirect(CUresult result, const char* name, void** function, int version) {
  if (result != CUDA_SUCCESS || function == nullptr || *function == nullptr || version >= 14000)
    return result;
  const bool second = strcmp(name, "cuGetProcAddress") == 0 && version >= 12000;
  if (const Hook* hook = HookNamed(second ? "cuGetProcAddress_v2" : name)) *function = hook->ours;
  return result;
}

decltype(&ArchdSwap) FindSwap() {
  Dl_info self{};
  std::array<char, PATH_MAX> folder{};
  std::array<char, PATH_MAX + 32> path{};
  dladdr(&hooks, &self);
  if (realpath(self.dli_fname, folder.data()) == nullptr) return nullptr;
  *strrchr(folder.data(), '/') = '\0';
  snprintf(path.data(), path.size(), "%s/libarchd-swap.so", folder.data());
  void* library = dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr)
    return reinterpret_cast<decltype(&ArchdSwap)>(RealDlsym()(library, "ArchdSwap"));
  fprintf(stderr, "archd: %s\n", dlerror());
  return nullptr;
}

// `call` gives the driver an image.
template <class Call>
bool Swapped(const Load& load, Call call) {
  static constinit std::atomic<decltype(&ArchdSwap)> swap = nullptr;
  static constinit std::atomic<bool> sought = false;
  if (!sought) {
    swap = FindSwap();
    sought = true;
  }
  const Attempt attempt = [](void* context, const void* image) {
    return (*static_cast<Call*>(context))(image) == CUDA_SUCCESS;
  };
  return swap != nullptr && swap.load()(load, attempt, &call);
}

template <class Call>
CUresult LoadImage(const Load& load, Call call) {
  return Swapped(load, call) ? CUDA_SUCCESS : call(load.image);
}

bool Tuned(const CUjit_option* options, unsigned count) {
  return options != nullptr && std::any_of(options, options + count, [](CUjit_option option) {
           return option != CU_JIT_LOG_VERBOSE &&
                  (option < CU_JIT_WALL_TIME || option > CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
         });
}

}  // namespace

extern "C" __attribute__((used)) Dlsym ArchdChooseDlsym(void* handle, const char* name) {
  return handle != RTLD_NEXT && HookNamed(name) != nullptr ? HookedDlsym : RealDlsym();
}

}  // namespace archd::shim

// dlsym searches from the library that its return address lies in, so this must jump, not call.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call ArchdChooseDlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");

using archd::shim::LoadImage;
using archd::shim::Swapped;
using archd::shim::Tuned;

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  return archd::shim::Redirect(ARCHD_REAL(cuGetProcAddress)(name, function, version, flags), name,
                               function, version);
}

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  return archd::shim::Redirect(
      ARCHD_REAL(cuGetProcAddress_v2)(name, function, version, flags, status), name, function,
      version);
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* options,
                           void** values, unsigned count, CUlibraryOption* library_options,
                           void** library_values, unsigned library_count) {
  return LoadImage(
      {code, nullptr, true, Tuned(options, count), library_count != 0}, [&](const void* image) {
        return ARCHD_REAL(cuLibraryLoadData)(library, image, options, values, count,
                                             library_options, library_values, library_count);
      });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* options,
                               void** values, unsigned count, CUlibraryOption* library_options,
                               void** library_values, unsigned library_count) {
  const auto from_memory = [&](const void* image) {
    return ARCHD_REAL(cuLibraryLoadData)(library, image, options, values, count, library_options,
                                         library_values, library_count);
  };
  if (Swapped({nullptr, path, true, Tuned(options, count), library_count != 0}, from_memory))
    return CUDA_SUCCESS;
  return ARCHD_REAL(cuLibraryLoadFromFile)(library, path, options, values, count, library_options,
                                           library_values, library_count);
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  const auto from_memory = [&](const void* image) {
    return ARCHD_REAL(cuModuleLoadData)(module, image);
  };
  return Swapped({.path = path}, from_memory) ? CUDA_SUCCESS
                                              : ARCHD_REAL(cuModuleLoad)(module, path);
}

CUresult cuModuleLoadData(CUmodule* module, const void* code) {
  return LoadImage({code},
                   [&](const void* image) { return ARCHD_REAL(cuModuleLoadData)(module, image); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* code, unsigned count,
                            CUjit_option* options, void** values) {
  return LoadImage({.image = code, .tuned = Tuned(options, count)}, [&](const void* image) {
    return ARCHD_REAL(cuModuleLoadDataEx)(module, image, count, options, values);
  });
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* code) {
  return LoadImage(
      {code}, [&](const void* image) { return ARCHD_REAL(cuModuleLoadFatBinary)(module, image); });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
