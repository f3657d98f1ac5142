// archctl bundle.
#include "client/core/bundle.h"

#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/batch.h"
#include "common/base/process.h"
#include "common/model/keys.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

// What the library served while the setting `record` named this folder.
class Recording {
 public:
  const std::string& folder() const { return folder_.path(); }

  std::optional<Result> Get(const Digest& key) const {
    const auto body = TryReadFile(JoinPath(folder(), Hex(key.bytes())));
    return body ? std::optional(Decode<Result>(*body)) : std::nullopt;
  }

  void Fetch(const std::vector<Request>& sources, const std::vector<Target>& devices) const {
    std::vector<Request> requests;
    for (const Request& source : sources) {
      for (const Target& device : devices) requests.emplace_back(source).spec.target = device;
    }
    const Batch batch(
        std::make_shared<const Config>(Config::Load({{"record", folder()}, {"bundle", ""}})),
        std::move(requests), {});
    for (size_t index = 0; index < batch.size(); ++index) batch.Get(index);
  }

  // Returns how many are images.
  size_t AddTo(BundleWriter& writer) const {
    size_t images = 0;
    for (const std::string& name : ListFolder(folder())) {
      if (name[0] == '.') continue;
      const std::string body = ReadFile(JoinPath(folder(), name));
      images += static_cast<size_t>(!Decode<Result>(body).image.empty());
      writer.Add(Digest::FromHex(name), body);
    }
    return images;
  }

 private:
  TemporaryTree folder_{"archd-bundle"};
};

// As make and ninja read it.
std::string Escaped(std::string_view path) {
  return ReplaceAll(ReplaceAll(ReplaceAll(path, "$", "$$"), "#", "\\#"), " ", "\\ ");
}

// `found` shows which headers the compilers reached that no scan can. Returns the files' paths.
std::set<std::string> AddSources(const std::vector<Request>& requests,
                                 const std::vector<Target>& devices, const Recording& found,
                                 BundleWriter& writer) {
  std::set<std::string> paths;
  Workspace workspace("");
  for (Request request : requests) {
    request.spec.target = Target::Device(90);  // An action needs one. Each load brings its own.
    for (Input& input : Input::ForRequest(request, workspace)) {
      std::vector<AbsentPaths> absent;
      for (const Target& device : devices) {
        Input probe = input;
        TargetSpec spec = request.spec;
        spec.target = device;
        for (std::optional<Result> result;
             (result = found.Get(RequestKey(probe.source(), spec)));) {
          Append(absent, result->absent);
          if (!probe.Extend(result->absent, workspace)) break;
        }
      }
      input.Extend(absent, workspace);
      writer.AddSource({input.shown(), input.action(), input.headers()->set});
      writer.Add(input.action().main, input.main_text());
      paths.insert(FullPath(input.shown()));
      for (const File& file : input.headers()->set.files) {
        if (file.is_folder()) continue;
        const auto [root, rest] = LogicalPath::Split(file.path);
        const std::string path = NormalPath(JoinPath(input.roots()[root].folder, rest));
        const std::optional<std::string> text = input.Read(file);
        if (!text) Fail(Code::kInvalid, "{} changed while it was being bundled", path);
        writer.Add(file.digest, *text);
        paths.insert(path);
      }
    }
  }
  return paths;
}

void RecordRun(Strings command, const Recording& recording) {
  if (command.empty()) Fail(Code::kInvalid, "--run needs a command after --");
  if (!command[0].contains('/')) {
    const std::string program = FindOnPath(command[0]);
    if (program.empty()) Fail(Code::kInvalid, "there is no {} on PATH", command[0]);
    command[0] = program;
  }
  setenv("ARCHD_RECORD", recording.folder().c_str(), 1);
  const int status = Wait(Spawn({.arguments = command, .descriptors = {{0, 0}, {1, 1}, {2, 2}}}));
  if (status != 0)
    Fail(Code::kNotFound, "{} {}; no bundle was written", command[0], DescribeStatus(status));
}

std::vector<Request> Requests(const BundleFlags& flags) {
  Request pattern = flags.source.ToRequest();
  Config::Load().Pin(pattern.spec);
  std::vector<Request> requests;
  for (const std::string& file : flags.files) {
    if (const std::string real = RealPath(file); !real.empty() && real == RealPath(flags.output))
      Fail(Code::kInvalid, "the output {} is the source itself", file);
    if (flags.link && !requests.empty()) {
      requests[0].link.push_back(file);
    } else {
      requests.emplace_back(pattern).file = file;
    }
  }
  return requests;
}

std::vector<Target> Devices(const BundleFlags& flags) {
  std::vector<Target> devices = flags.source.Targets();
  for (Target& target : devices) {
    if (target.is_ptx())
      Fail(Code::kInvalid, "--arch names the GPUs that the bundle serves, so it cannot be {}",
           target.ToString());
    target = Target::Device(target.sm);
  }
  if (devices.empty() && !flags.sources) Fail(Code::kInvalid, "name the GPUs with --arch");
  return devices;
}

}  // namespace

int WriteBundle(const BundleFlags& flags) {
  if (flags.run != flags.files.empty() ||
      (flags.run && (flags.sources || !flags.source.architectures.empty())))
    Fail(Code::kInvalid,
         "give either sources and --arch, or --run and a command; see `archctl bundle --help`");
  BundleWriter writer;
  const Recording recording;
  std::set<std::string> paths;
  if (flags.run) {
    RecordRun(flags.source.options, recording);
  } else {
    std::vector<Request> requests = Requests(flags);
    const std::vector<Target> devices = Devices(flags);
    if (flags.sources) {
      const Recording first;
      first.Fetch(requests, devices);
      paths = AddSources(requests, devices, first, writer);
      // The variants must be those of the sources as they are embedded.
      const auto bytes = std::make_shared<std::string>(BundleWriter(writer).Finish());
      const auto embedded = std::make_shared<const Bundle>("the new bundle", *bytes, bytes);
      for (Request& request : requests)
        request = {
            .file = request.file, .link = request.link, .spec = request.spec, .embedded = embedded};
    }
    recording.Fetch(requests, devices);
  }
  const size_t images = recording.AddTo(writer);
  if (flags.run && images == 0)
    Fail(Code::kNotFound, "{} loaded no kernel through archd; no bundle was written",
         flags.source.options[0]);
  const std::string bytes = writer.Finish();
  std::string rule = Escaped(AbsolutePath(flags.output)) + ":";
  for (const std::string& path : paths) rule += " \\\n  " + Escaped(path);
  if (!flags.depfile.empty()) WriteUserFile(flags.depfile, rule + "\n");
  WriteUserFile(flags.output, bytes);
  Print(Format("{}: {} variants and {} source files, {}\n", flags.output, images, paths.size(),
               FormatSize(bytes.size())));
  return kDone;
}

}  // namespace archd::impl
