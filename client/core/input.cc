#include "client/core/input.h"

#include <filesystem>

#include "common/base/attempt.h"
#include "common/base/process.h"
#include "common/model/keys.h"
#include "common/model/limits.h"
#include "common/model/recipe.h"

namespace archd::impl {
namespace {

bool LooksLikeToolkitHeader(std::string_view header) {
  for (const std::string_view prefix : Split("cuda cub/ thrust/ cooperative_groups cublas cudnn "
                                             "cufft curand cusolver cusparse nccl npp nv",
                                             " ")) {
    if (header.starts_with(prefix)) return true;
  }
  return false;
}

}  // namespace

std::vector<Input> Input::ForRequest(const Request& request, Workspace& workspace) {
  if (!request.ptx.empty()) {
    std::vector<Input> units;
    for (const FatbinEntry& entry : request.ptx) units.push_back(Input(request, entry));
    return units;
  }
  if (request.file.empty() != request.text.has_value())
    Fail(Code::kInvalid, "a request needs either a file or a source text");
  for (const auto& [name, text] : request.headers) {
    if (name.empty() || name[0] == '/' || NormalPath(name) != name) {
      Fail(Code::kInvalid, "the header name '{}' is not a plain relative path", name);
    }
  }
  std::vector<Input> inputs;
  const auto add = [&](const std::string& name, const std::string* text) {
    inputs.push_back(request.embedded ? Input(request, request.embedded->Source(name))
                                      : Input(request, name, text, workspace));
  };
  add(request.Name(), request.text ? &*request.text : nullptr);
  Strings& expressions = inputs[0].action_.expressions;
  const Strings embedded = expressions;
  std::copy_if(request.expressions.begin(), request.expressions.end(),
               std::back_inserter(expressions),
               [&](const std::string& name) { return std::ranges::count(embedded, name) == 0; });
  for (const std::string& name : request.link) {
    const auto in_memory = request.headers.find(name);
    add(name, in_memory != request.headers.end() ? &in_memory->second : nullptr);
  }
  for (Input& input : inputs) {
    Validate(input.action_);
    input.Collect(workspace);
  }
  return inputs;
}

Input::Input(const Request& request, const std::string& shown, const std::string* text,
             Workspace& workspace)
    : action_{
          .name = std::string(NameOf(shown)), .compiler = request.compiler, .spec = request.spec},
      shown_(shown),
      text_(text != nullptr ? NormalizeSource(*text, shown)
                            : ReadSource(workspace.disk.Absolute(shown))) {
  if (text_.find('\0') != std::string::npos) {
    Fail(Code::kInvalid, "{} holds a NUL byte: it is not CUDA source in UTF-8", shown);
  }
  action_.main = Digest::Of(text_);
  includes_ = ScanIncludes(text_);
  const std::string folder(FolderOf(shown));
  roots_.push_back({folder, text != nullptr ? "" : workspace.disk.Absolute(folder)});
  if (!request.headers.empty()) roots_.push_back({.memory = &request.headers});
  if (!request.options.empty() || !request.link.empty()) TakeOptions(request, workspace);
}

Input::Input(const Request& request, const EmbeddedSource& source)
    : action_(source.action),
      shown_(source.name),
      text_(request.embedded->Get(source.action.main).value_or("")),
      roots_(std::min<size_t>(source.files.include_folders, limits::kIncludeFolders) + 1),
      headers_(std::make_shared<const Headers>(Headers{source.files, FileSetDigest(source.files)})),
      embedded_(request.embedded.get()) {
  const ParsedOptions options = ParseOptions(request.options);
  if (request.text || !request.headers.empty() || !options.include_folders.empty())
    Fail(Code::kInvalid, "{} is embedded with its headers, so it takes no text, headers or -I",
         shown_);
  roots_[0].shown = FolderOf(shown_);
  if (request.compiler != Compiler::kAuto) action_.compiler = request.compiler;
  TargetSpec spec = request.spec;
  if (spec.toolkit.empty()) spec.toolkit = action_.spec.toolkit;
  if (spec.needs.empty()) spec.needs = action_.spec.needs;
  if (!spec.virtual_arch) spec.virtual_arch = action_.spec.virtual_arch;
  action_.spec = spec;
  Append(action_.options, options.canonical);
  SetOptions(request, action_.options);
  host_options_ = options.host_options;
  if (host_options_.empty()) return;
  Headers headers = *headers_;
  for (const File& file : headers.set.files)
    headers.implicit_macros |= ImplicitMacrosIn(embedded_->Get(file.digest).value_or(""));
  headers_ = std::make_shared<const Headers>(std::move(headers));
  AddImplicitOptions();
}

// The entry is hashed and sent as it is stored, so that a hit unpacks nothing.
Input::Input(const Request& request, const FatbinEntry& ptx)
    : action_{.kind = Action::Kind::kAssemble,
              .name = "embedded.ptx",
              .spec = request.spec,
              .hit_only = request.hit_only},
      shown_("PTX for " + ptx.target.ToString()),
      text_(AsImage(ptx)),
      headers_(std::make_shared<const Headers>(Headers{{}, FileSetDigest({})})) {
  Strings options;
  for (const std::string_view word : Split(ptx.assembler_options, {" \0", 2}))
    options.push_back(word == "--compile-only" ? "-rdc=true" : Format("-Xptxas={}", word));
  SetOptions(request, ParseOptions(options).canonical);
  RequireListed(action_.options);
  action_.main = Digest::Of(text_);
  action_.spec.virtual_arch = ptx.target;
  action_.spec.reads_ptx_of = ptx.ptx_driver;
  source_ = SourceDigest(action_, headers_->digest);
}

void Input::TakeOptions(const Request& request, Workspace& workspace) {
  Disk& disk = workspace.disk;
  ParsedOptions options = ParseOptions(request.options);
  if (options.unlinked && request.link.empty()) {
    Fail(Code::kInvalid,
         "-dc asks for an object to link later, and archd gives only modules that load. Name the "
         "sources to link with, use -rdc=true to link this one alone, or use archd-nvcc");
  }
  for (const std::string& shown : options.include_folders) {
    const std::string folder = disk.Absolute(shown);
    // Like gcc, take a folder once, or #include_next would find the same file again.
    const bool repeated = std::any_of(roots_.begin() + 1, roots_.end(), [&](const Root& root) {
      return root.memory == nullptr && disk.Look(folder).is_folder &&
             disk.Look(folder).SameAs(disk.Look(root.folder));
    });
    if (!repeated) roots_.push_back({shown, folder});
  }
  for (std::string& option : options.canonical) {
    if (!option.starts_with(kPreIncludeOption)) continue;
    // Compilers look in the working folder first. The daemon gets the way there from the source.
    std::string name = ReplaceAll(option.substr(kPreIncludeOption.size()), "\\,", ",");
    if (const std::string path = disk.Absolute(name);
        !roots_[0].folder.empty() && disk.Look(path).is_file) {
      name = std::filesystem::relative(path, roots_[0].folder).string();
      option = std::string(kPreIncludeOption) + ReplaceAll(name, ",", "\\,");
    }
    includes_.push_back({name});
  }
  SetOptions(request, std::move(options.canonical));
  host_options_ = std::move(options.host_options);
}

void Input::SetOptions(const Request& request, Strings canonical) {
  const bool relocatable = MakeRecipe(canonical, action_.compiler).relocatable;
  needs_link_ = relocatable || !request.link.empty();
  if (needs_link_ && !relocatable) canonical.emplace_back(kRelocatableOption);
  action_.options = std::move(canonical);
}

Input Input::ForLink(const Input& first,
                     const std::vector<std::pair<std::string, const Result*>>& units) {
  Input link;
  link.shown_ = first.shown_;
  link.action_ = {
      .kind = Action::Kind::kLink, .name = first.action_.name, .spec = first.action_.spec};
  for (const std::string& option : first.action_.options) {
    if (!option.starts_with(kDefineOption) && !option.starts_with(kUndefineOption) &&
        !option.starts_with(kPreIncludeOption)) {
      link.action_.options.push_back(option);
    }
  }
  auto headers = std::make_shared<Headers>();
  CudaVersion toolkit;  // A linker must be as new as all its inputs.
  for (const auto& [name, result] : units) {
    const auto index = static_cast<uint32_t>(headers->set.files.size());
    headers->set.files.push_back(
        {Format("0/{:05}/{}", index, name), Digest::Of(result->image), index});
    link.images_.emplace(headers->set.files.back().digest, result->image);
    toolkit = std::max(toolkit, result->toolkit);
  }
  link.action_.spec.toolkit = toolkit.ToString();
  headers->digest = FileSetDigest(headers->set);
  link.source_ = SourceDigest(link.action_, headers->digest);
  link.headers_ = std::move(headers);
  return link;
}

void Input::Collect(Workspace& workspace) {
  if (action_.kind != Action::Kind::kCompile) return;
  if (embedded_ != nullptr) {
    source_ = SourceDigest(action_, headers_->digest);
    return;
  }
  KeyBuilder scan("scan");
  for (const Root& root : roots_) scan.Add(root.folder, reinterpret_cast<uintptr_t>(root.memory));
  for (const Include& include : includes_)
    scan.Add(include.name, (include.angled ? 1 : 0) + (include.next ? 2 : 0));
  std::shared_ptr<const Headers>& shared =
      workspace.headers[scan.AddEach("extra", extra_).Finish()];
  if (!shared) {
    Headers headers = CollectHeaders(workspace.disk, roots_, includes_, extra_);
    Validate(headers.set);
    shared = std::make_shared<const Headers>(std::move(headers));
  }
  headers_ = shared;
  AddImplicitOptions();
  source_ = SourceDigest(action_, headers_->digest);
}

// See implicit_macros.h.
void Input::AddImplicitOptions() {
  const std::string epoch = embedded_ == nullptr ? GetEnv(kSourceDateVariable) : "";
  if (epoch.empty() && host_options_.empty()) return;
  Strings& options = action_.options;
  MacroGroups read = headers_->implicit_macros | ImplicitMacrosIn(text_);
  for (const std::string& option : options) read |= ImplicitMacrosIn(option);
  for (const std::string& name : action_.expressions) read |= ImplicitMacrosIn(name);
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(options, [&](const auto& one) { return one.starts_with(name); });
  };
  if (!epoch.empty() && (read & kClockMacros) != 0 && !has(kSourceDateOption))
    Append(options, ParseOptions({Format("{}{}", kSourceDateOption, epoch)}).canonical);

  const auto counts = [&](const std::string& word) { return (ImplicitMacrosOf(word) & read) != 0; };
  if (std::ranges::none_of(host_options_, counts)) return;
  // A source for NVRTC has no host compiler.
  const Recipe recipe = MakeRecipe(options, action_.compiler);
  if (recipe.forced == Compiler::kNvrtc ||
      (recipe.prefers_nvrtc && recipe.forced == Compiler::kAuto))
    return;
  // All of them, since a later one may undo an earlier.
  for (const std::string& word : std::exchange(host_options_, {}))
    Append(options, ParseOptions({Format("{}{}", kHostOption, word)}).canonical);
}

bool Input::Extend(const std::vector<AbsentPaths>& absent, Workspace& workspace) {
  const Strings present = FindPresent(workspace.disk, roots_, absent);
  if (present.empty()) return false;
  const Digest before = source_;
  Append(extra_, present);
  Collect(workspace);
  if (source_ == before)
    Fail(Code::kInternal, "the daemon's compiler cannot open {}, though it was sent",
         Localize(std::string(kRootPrefix) + present[0]));
  action_.skip_hint = false;
  return true;
}

std::optional<std::string> Input::Read(const File& file) const {
  if (const auto image = images_.find(file.digest); image != images_.end())
    return std::string(image->second);
  if (embedded_ != nullptr) return embedded_->Get(file.digest);
  // After a failure, the next scan says what is wrong, if it still is.
  auto text = Attempt("read a header", [&] { return ReadHeader(roots_, file); });
  if (!text || Digest::Of(*text) != file.digest) return std::nullopt;
  return std::move(*text);
}

std::string Input::Localize(std::string_view log) const {
  return ExpandFolders(log, kRootPrefix, "/", [&](std::optional<uint64_t> root) {
    return root && *root < roots_.size() ? std::optional(JoinPath(roots_[*root].shown, ""))
                                         : std::nullopt;
  });
}

std::string Input::ExplainMissing(const std::string& header) const {
  if (header.starts_with('/')) return {};
  for (const std::string& folder :
       {GetEnv("CUDA_HOME") + "/include", std::string("/usr/local/cuda/include"),
        std::string("/usr/local/include"), std::string("/usr/include")}) {
    if (action_.compiler != Compiler::kNvrtc && FileStamp::Of(JoinPath(folder, header))) {
      return Format(
          "the daemon lacks {}, which this host has in {}: install it on the daemon's host, or "
          "send yours with -I{}",
          header, folder, folder);
    }
  }
  if (LooksLikeToolkitHeader(header)) {
    return Format("the daemon's toolkit lacks {}: install it there, or send yours with -I", header);
  }
  if (action_.compiler == Compiler::kNvrtc && !header.contains('.')) {
    return Format(
        "NVRTC has no standard headers such as <{}>: leave the compiler to archd, or use "
        "<cuda/std/{}>",
        header, header);
  }
  if (embedded_ != nullptr) {
    return Format(
        "{} was not embedded. If only a macro names it, bundle the source for some GPU, "
        "so that a compiler finds it",
        header);
  }
  Strings folders;
  for (const Root& root : roots_) {
    if (!root.folder.empty()) folders.push_back(root.shown.empty() ? "." : root.shown);
  }
  return Format(
      "this client lacks {}: it is not in {}, nor among the daemon's toolkit and system headers. "
      "Give its folder with -I",
      header, folders.empty() ? "the request" : JoinSome(folders, 8));
}

Error Input::Explain(const Failure& failure) const {
  std::string message = Format("{}: {}", shown_, failure.message);
  if (!failure.log.empty()) message += Format(":\n{}", Trim(Localize(failure.log)));
  if (const std::string advice =
          failure.missing_header.empty() ? "" : ExplainMissing(failure.missing_header);
      !advice.empty()) {
    message += "\n" + advice;
  }
  return {failure.code, message};
}

}  // namespace archd::impl
