// The toolkit's compilers, assembler, linker and packer, as a worker calls them. Each runs in the
// job's folder, appends what it prints to `log`, and throws kCompile if it rejects its input.
#pragma once

#include "common/base/process.h"
#include "common/base/shared_library.h"
#include "common/model/recipe.h"
#include "server/worker/job.h"

namespace archd::impl {

// What a front end makes of a source: LTO-IR, or PTX or Tile IR and perhaps its cubin.
struct Translation {
  std::string ptx;
  std::string cubin;
  std::string lto_ir;
  std::string tile_ir;
  Strings lowered;  // The symbol for each of the job's expressions.
};

class Nvrtc {
 public:
  // Loads and warms the library. A precompiled header is valid only at the heap address where it
  // was made, so the heap is set up here, before any fork, and never sees a user's text.
  Nvrtc(const ToolkitLayout& layout, const std::string& scratch);

  CudaVersion version() const { return version_; }
  std::vector<uint32_t> Architectures() const;
  // With `assemble`, gives a cubin. Throws kUnavailable if it declines the job's precompiled
  // header.
  Translation Translate(const WorkerJob& job, const Recipe& recipe, bool assemble,
                        std::string& log) const;

 private:
  Strings Arguments(const WorkerJob& job, const Recipe& recipe, bool assemble) const;

  SharedLibrary builtins_;
  SharedLibrary library_;
  Strings include_folders_;
  CudaVersion version_;
};

// The file in which nvcc gets the job's text.
std::string NvccMainFile(const WorkerJob& job);
Translation TranslateWithNvcc(const ToolkitLayout& layout, const WorkerJob& job,
                              const Recipe& recipe, std::string& log);
// What is defined at the end of the job's text, by nvcc, the host compiler and all headers.
std::string ListNvccMacros(const ToolkitLayout& layout, const WorkerJob& job, std::string& log);

// Has the daemon run ptxas, or restore what it gave before.
std::string Assemble(const Fd& daemon, const std::string& ptx, std::string& log);

// Makes `code` that of its tile kernels, if it has any. An image cannot hold both kinds.
void AssembleTiles(const ToolkitLayout& layout, const Target& target, const Recipe& recipe,
                   Translation& code, std::string& log);

// An unresolved symbol is an error, never a cubin that would fail to load.
std::string Link(const ToolkitLayout& layout, const WorkerJob& job, const Recipe& recipe,
                 std::string& log);

// A fatbin of one uncompressed entry, which every driver reads and none has to unpack.
std::string Pack(const SharedLibrary& nvfatbin, const Translation& code, const Target& target);

// Runs a program of the toolkit with a fixed environment.
void RunTool(Strings arguments, const Strings& extra_environment, std::string& log);

}  // namespace archd::impl
