// An nvcc command line, as far as caching needs to understand it.
#pragma once

#include "common/base/text.h"

namespace archd::impl::launcher {

// An option that can change the result, in one spelling.
struct Setting {
  enum class Kind {
    kText,
    kMacro,
    kFile,
    kFolder,        // Searched for headers.
    kSystemFolder,  // The same, and the compiler may follow its links.
    kMappedPrefix,  // The left side of -ffile-prefix-map.
  };

  std::string name;
  std::string value;
  Kind kind = Kind::kText;
};

enum class Mode { kLink, kObject, kDeviceCode, kDependencies };

// Whether the launcher's table has `option`, such as "--concat", be it as one that is not cached.
bool IsKnownOption(std::string_view option);

struct Arguments {
  // Reads options files and NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS too. Throws Uncached.
  static Arguments Parse(const Strings& words);

  // Where the result goes; empty for standard output.
  std::string OutputPath() const;
  std::string DepfilePath() const;
  std::string DepfileTarget() const;

  Mode mode = Mode::kLink;
  std::string_view suffix = ".o";  // Of an output that is not named.
  Strings sources;
  Strings control_files;  // Of --apply-controls.
  std::vector<Setting> settings;
  std::string host_compiler;

  std::string output;
  std::string output_folder;
  std::string depfile;
  std::string target;
  bool lists_headers = false;
  bool lists_system_headers = false;
  bool phony_targets = false;

  // For a call that is taken apart: the command line without its inputs, output and link options,
  // and where in it the sources were. A source from an options file has no position.
  Strings compile_words;
  std::vector<size_t> source_positions;
  std::vector<size_t> language_positions;

  unsigned threads = 1;  // That the caller allows, free cores or not.
  bool seeded = false;
  bool relocatable = false;
  bool names_files = false;  // Debug, line or link-time information is made.
  bool host_lto = false;
  bool native_gpu = false;
  Strings native_cpu;  // The options that ask for it.
};

}  // namespace archd::impl::launcher
