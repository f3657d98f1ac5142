#include "client/launcher/result/inputs.h"

#include "client/launcher/call/uncached.h"
#include "common/base/clock.h"
#include "common/trace/events.h"

namespace archd::impl::launcher {

Inputs::Inputs(std::function<bool(std::string_view)> is_own) : is_own_(std::move(is_own)) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);  // No later write gets an earlier time.
  start_ns_ = Nanoseconds(now);
}

void Inputs::AddFile(std::string_view path, const File& file) {
  if (files_.try_emplace(std::string(path), file).first->second.stamp != file.stamp)
    throw Uncached(Reason::kInputChanged, path);
}

void Inputs::AddProgram(const std::string& path) {
  AddFile(path, {FileStamp::Of(path).value_or(FileStamp()), true});
}

void Inputs::AddTrace(std::string_view trace, bool of_host_compiler) {
  const std::vector<TraceEvent> events = ReadTrace(trace);
  if (of_host_compiler && events.empty()) throw Uncached(Reason::kUntraceable, "no trace");
  // gcc's driver searches for libraries and its own parts, wherever the environment points.
  const bool has_driver = std::ranges::any_of(events, [](const TraceEvent& event) {
    return event.what == Traced::kProgram && NameOf(event.path).starts_with("cc1");
  });
  std::map<std::string_view, std::string_view> spellings;
  for (const TraceEvent& event : events) {
    if (event.what == Traced::kClock && of_host_compiler)
      throw Uncached(Reason::kTimeMacro, "__DATE__, __TIME__ or __TIMESTAMP__");
    if (DescribesMachine(event.path) || is_own_(event.path)) continue;
    switch (event.what) {
      case Traced::kResolved:
        spellings[event.answer] = event.path;
        break;
      case Traced::kRead: {
        std::string_view path = event.path;
        if (const auto spelt = spellings.extract(path)) {
          real_forms_.emplace(path);
          path = spelt.mapped();
        }
        if (S_ISDIR(event.mode)) {
          folders_.emplace(path);
        } else if (S_ISREG(event.mode)) {
          AddFile(path, {event.stamp});
        } else if (of_host_compiler) {
          throw Uncached(Reason::kUnreadableInput, path);
        }
        break;
      }
      case Traced::kNotOpened:
      case Traced::kNotFound:
        if (of_host_compiler && !(has_driver && event.process == events[0].process))
          absent_.emplace(event.path);
        break;
      case Traced::kWritten:
        throw Uncached(Reason::kOtherOutputs, event.path);
      case Traced::kLibrary:
        if (IsPartOfCompiler(event.path)) AddProgram(std::string(event.path));
        break;
      case Traced::kProgram:
        // The call's key has the host compiler, wherever PATH leads to it.
        if (!of_host_compiler || &event != events.data()) AddFile(event.path, {event.stamp, true});
        break;
      case Traced::kClock:
        break;
    }
  }
}

void Inputs::RequireTraced(std::string_view path) const {
  if (!files_.contains(path) && !real_forms_.contains(path))
    throw Uncached(Reason::kUntraceable, path);
}

void Inputs::RequireUnchanged() const {
  for (const auto& [path, file] : files_) {
    // A file system that keeps whole seconds may have rounded a later write down.
    const uint64_t slack = file.stamp.ctime_ns % kSecondNs == 0 ? 2 * kSecondNs : 0;
    if (FileStamp::Of(path) != file.stamp || file.stamp.ctime_ns + slack >= start_ns_)
      throw Uncached(Reason::kInputChanged, path);
  }
}

Strings Inputs::Sources() const {
  Strings paths;
  for (const auto& [path, file] : files_) {
    if (!file.is_program) paths.push_back(path);
  }
  return paths;
}

std::vector<Manifest::Folder> Inputs::Folders(const PathRemapper& remapper) const {
  std::map<std::string, Manifest::Folder> folders;
  const auto add = [&](std::string_view path, std::string Manifest::Folder::* list) {
    const std::string abstract = remapper.AbstractPath(path);
    // A root itself is named from within, since its own name may differ.
    const bool is_root = abstract != path && !abstract.contains('/');
    const std::string_view name = is_root || abstract.ends_with('/') ? "." : NameOf(abstract);
    (folders[std::string(is_root ? abstract : FolderOf(abstract))].*list).append(name) += '\0';
  };
  for (const auto& [path, file] : files_)
    add(path, file.is_program ? &Manifest::Folder::programs : &Manifest::Folder::sources);
  for (const std::string& path : folders_) add(path, &Manifest::Folder::folders);

  // One missing folder stands for all that was looked for in it, up to the root that it is in.
  std::map<std::string_view, bool> exists;
  std::set<std::string_view> outermost;
  for (std::string_view path : absent_) {
    for (std::string_view folder = FolderOf(path); folder.size() > 1; folder = FolderOf(folder)) {
      const auto [known, is_new] = exists.try_emplace(folder);
      if (is_new) known->second = IsFolder(std::string(folder));
      if (known->second || std::ranges::count(remapper.folders(), path) != 0 ||
          FileStamp::Of(std::string(folder)))
        break;
      path = folder;
    }
    outermost.insert(path);
  }
  for (const std::string_view path : outermost) add(path, &Manifest::Folder::absent);

  std::vector<Manifest::Folder> list;
  for (auto& [path, folder] : folders) list.emplace_back(std::move(folder)).path = path;
  return list;
}

}  // namespace archd::impl::launcher
