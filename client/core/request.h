// What a caller asks for, and what it gets.
#pragma once

#include <map>

#include "client/core/bundle.h"
#include "common/image/fatbin.h"
#include "common/image/names.h"

namespace archd::impl {

using MemoryFiles = std::map<std::string, std::string, std::less<>>;

struct Request {
  std::string file;
  std::optional<std::string> text;  // Instead of a file.
  std::string name;                 // What messages call `text`.
  MemoryFiles headers;              // Searched before every -I.
  Strings options;
  Strings expressions;
  Strings link;  // More sources for the same module: names among `headers`, or files.
  Compiler compiler = Compiler::kAuto;
  TargetSpec spec;
  std::shared_ptr<const Bundle> embedded;  // Holds `file` and `link`, in place of the disk.
  // In place of any source; several are linked. Views, which must last.
  std::vector<FatbinEntry> ptx;
  bool hit_only = false;  // With `ptx`: the daemon compiles nothing.

  std::string Name() const { return !text ? file : name.empty() ? "source.cu" : name; }
};

enum class Origin : uint32_t { kLocal, kServer, kCompiled };
inline const char* OriginName(Origin origin) {
  return origin == Origin::kLocal ? "local" : origin == Origin::kServer ? "server" : "compiled";
}

struct Image {
  Result result;  // Its log has the user's own paths.
  Origin origin = Origin::kLocal;
  Target asked;
  std::unique_ptr<std::array<NameIndex, 2>> names = std::make_unique<std::array<NameIndex, 2>>();

  // Both give an index into the result's list, or throw kNotFound.
  size_t FindKernel(std::string_view name) const { return (*names)[0].Find(result.kernels, name); }
  size_t FindVariable(std::string_view name) const {
    return (*names)[1].Find(result.variables, name);
  }
  // The capability that launches are judged for.
  uint32_t sm() const { return asked.sm; }
  // The daemon has no toolkit that knows the device, and served what else runs on it.
  bool is_fallback() const { return result.target.sm != asked.sm; }
};

}  // namespace archd::impl
