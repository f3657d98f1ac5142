// Tells a real compiler from a wrapper by its content, whatever its file is called. This needs only
// libc, since the catcher uses it inside other programs.
#pragma once

namespace archd::impl {

// Both are false for a script, and for a file that cannot be read.
bool IsRealNvcc(const char* path);
// The driver program of GCC or Clang.
bool IsRealHostCompiler(const char* path);

}  // namespace archd::impl
