// Libraries opened at run time. They stay loaded.
#pragma once

#include <dlfcn.h>

#include "common/base/error.h"

namespace archd::impl {

class SharedLibrary {
 public:
  // Throws `code`, now or when a function is missing.
  SharedLibrary(const std::string& path, Code code)
      : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)), code_(code) {
    if (handle_ == nullptr) Fail(code, "{}", dlerror());
  }

  void* Find(const char* name) const { return dlsym(handle_, name); }

  template <class Function>
  Function* Get(const char* name) const {
    void* function = Find(name);
    if (function == nullptr) Fail(code_, "{}", dlerror());
    return reinterpret_cast<Function*>(function);
  }

 private:
  void* handle_;
  Code code_;
};

// The function `name` of `library`, with the type that its header declares.
#define ARCHD_FUNCTION(library, name) (library).Get<decltype(name)>(#name)

}  // namespace archd::impl
