#include "common/model/action.h"

#include <algorithm>

#include "common/base/files.h"
#include "common/model/limits.h"
#include "common/model/options.h"

namespace archd::impl {
namespace {

bool HasControl(std::string_view text) {
  return std::any_of(text.begin(), text.end(), [](char c) { return c >= 0 && c < ' '; });
}

void ValidatePath(std::string_view path) {
  if (path.size() > limits::kPathBytes) {
    Fail(Code::kLimit, "a path has {} bytes; the limit is {}", path.size(), limits::kPathBytes);
  }
  if (path.empty() || path[0] == '/' || HasControl(path) || NormalPath(path) != path ||
      NameOf(path) == "..") {
    Fail(Code::kInvalid, "'{}' is not a plain relative path", Printable(path));
  }
}

void ValidateList(std::string_view what, const Strings& list) {
  if (list.size() > limits::kOptions) {
    Fail(Code::kLimit, "{} {}s are given; the limit is {}", list.size(), what, limits::kOptions);
  }
  for (const std::string& item : list) {
    if (item.size() > limits::kOptionBytes) {
      Fail(Code::kLimit, "one {} has {}; the limit is {}", what, FormatSize(item.size()),
           FormatSize(limits::kOptionBytes));
    }
    if (item.empty() || item.find_first_of(std::string_view("\n\r\0", 3)) != std::string::npos) {
      Fail(Code::kInvalid, "the {} '{}' is empty or spans lines", what, Printable(item));
    }
  }
}

}  // namespace

Compiler ParseCompiler(std::string_view name) {
  const std::string lower = Lower(Trim(name));
  for (const Compiler compiler : {Compiler::kAuto, Compiler::kNvrtc, Compiler::kNvcc}) {
    if (lower.empty() || lower == CompilerName(compiler)) return compiler;
  }
  Fail(Code::kInvalid, "'{}' is not a compiler; choose auto, nvrtc or nvcc", name);
}

const char* CompilerName(Compiler compiler) {
  switch (compiler) {
    case Compiler::kNvrtc:
      return "nvrtc";
    case Compiler::kNvcc:
      return "nvcc";
    case Compiler::kNvJitLink:
      return "nvjitlink";
    case Compiler::kPtxas:
      return "ptxas";
    default:
      return "auto";
  }
}

LogicalPath LogicalPath::Split(std::string_view path) {
  std::string_view rest = path;
  const std::string_view digits = ConsumeWhile(rest, IsDigit);
  if (digits.empty() || digits.size() > 4 || !Consume(rest, "/")) {
    Fail(Code::kInvalid, "'{}' does not start with the number of a folder", Printable(path));
  }
  return {static_cast<uint32_t>(*ParseNumber(digits)), rest};
}

std::string LogicalPath::Joined() const { return std::to_string(root).append("/").append(rest); }

const File* FileSet::Find(std::string_view path) const {
  const auto found =
      std::lower_bound(files.begin(), files.end(), path,
                       [](const File& file, std::string_view other) { return file.path < other; });
  return found != files.end() && found->path == path ? &*found : nullptr;
}

void Validate(const FileSet& set) {
  if (set.files.size() > limits::kFiles) {
    Fail(Code::kLimit, "a source has {} headers; the limit on file count is {}", set.files.size(),
         limits::kFiles);
  }
  if (set.include_folders > limits::kIncludeFolders) {
    Fail(Code::kLimit, "a source has {} include folders; the limit is {}", set.include_folders,
         limits::kIncludeFolders);
  }
  std::string_view previous;
  for (const File& file : set.files) {
    LogicalPath path = LogicalPath::Split(file.path);
    if (path.root > set.include_folders || path.Joined() != file.path || file.path <= previous ||
        file.identity >= set.files.size() || file.digest.empty() != file.is_folder()) {
      Fail(Code::kInvalid, "the file '{}' is out of order or out of range", Printable(file.path));
    }
    if (file.is_folder() && !path.rest.empty()) path.rest.remove_suffix(1);
    ValidatePath(path.rest);
    previous = file.path;
  }
}

void Validate(const Action& action) {
  ValidatePath(action.name);
  if (action.name.contains('/')) {
    Fail(Code::kInvalid, "the main file's name '{}' has a folder in it", action.name);
  }
  if (action.kind > Action::Kind::kAssemble || action.compiler > Compiler::kNvcc) {
    Fail(Code::kUnsupported, "this daemon does not know that kind of action; upgrade it");
  }
  if (action.kind != Action::Kind::kLink && action.main.empty()) {
    Fail(Code::kInvalid, "the action has no main file");
  }
  if (!action.spec.target) Fail(Code::kInvalid, "the action has no target");
  ValidateList("option", action.options);
  ValidateList("kernel name", action.expressions);
  if (!action.options.empty() && ParseOptions(action.options).canonical != action.options) {
    Fail(Code::kInvalid, "the options '{}' are not in canonical form", Join(action.options, " "));
  }
}

std::vector<AbsentPaths> GroupAbsent(Strings logical_paths) {
  std::sort(logical_paths.begin(), logical_paths.end());
  logical_paths.erase(std::unique(logical_paths.begin(), logical_paths.end()), logical_paths.end());
  std::vector<AbsentPaths> groups;
  for (const std::string_view path : logical_paths) {
    const std::string_view head = path.substr(0, path.find('/', path.find('/') + 1));
    if (groups.empty() || groups.back().head != head) groups.push_back({std::string(head), {}});
    groups.back().tails.append(path.substr(head.size())).push_back('\n');
  }
  return groups;
}

}  // namespace archd::impl
