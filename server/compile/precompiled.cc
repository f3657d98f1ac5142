#include "server/compile/precompiled.h"

#include <unistd.h>

#include <unordered_set>

#include "common/base/log.h"
#include "common/model/scan.h"

namespace archd::impl {
namespace {

constexpr size_t kMostOrders = 8;
constexpr size_t kMostFamilies = 4096;
constexpr size_t kMostPrefixBytes = 1 << 20;

// For each file, the first of them that is the same file.
std::vector<size_t> Aliases(const std::vector<uint32_t>& identities) {
  std::unordered_map<uint32_t, size_t> first;
  std::vector<size_t> aliases;
  for (const uint32_t identity : identities)
    aliases.push_back(first.emplace(identity, aliases.size()).first->second);
  return aliases;
}

}  // namespace

PrecompiledHeader::~PrecompiledHeader() { unlink(path.c_str()); }

bool PrecompiledHeader::Suits(const FileSet& files) const {
  std::vector<uint32_t> then;
  std::vector<uint32_t> now;
  for (const File& file : read) {
    const File* present = files.Find(file.path);
    if (present == nullptr || present->digest != file.digest) return false;
    then.push_back(file.identity);
    now.push_back(present->identity);
  }
  return Aliases(then) == Aliases(now) &&
         std::none_of(absent.begin(), absent.end(),
                      [&](const std::string& other) { return files.Find(other) != nullptr; });
}

bool PrecompiledHeader::WasReadAgain(const JobFolder& folder,
                                     const std::vector<Lookup>& later) const {
  const auto inode = [&](const Lookup& lookup) {
    return FileStamp::Of(lookup.path.starts_with('/') ? lookup.path
                                                      : JoinPath(folder.path(), lookup.path))
        .value_or(FileStamp())
        .inode;
  };
  std::unordered_set<std::string_view> spellings;
  for (const Lookup& lookup : lookups) spellings.insert(lookup.path);
  std::unordered_set<uint64_t> others;
  for (const Lookup& lookup : later) {
    if (lookup.found && !spellings.contains(lookup.path)) others.insert(inode(lookup));
  }
  return !others.empty() && std::any_of(lookups.begin(), lookups.end(), [&](const Lookup& lookup) {
    return lookup.found && others.contains(inode(lookup));
  });
}

PrecompiledHeaders::PrecompiledHeaders(std::string scratch_folder, uint64_t most_bytes)
    : scratch_folder_(std::move(scratch_folder)),
      most_bytes_(most_bytes),
      builder_([this](const std::stop_token& stop) { Work(stop); }) {}

std::optional<PrecompiledHeaders::Prefix> PrecompiledHeaders::PrefixOf(
    const Task& task, std::string_view text) const {
  // Debug information would name the file that made the header.
  const Strings& options = task.action.options;
  const size_t size = LeadingIncludesSize(text);
  if (most_bytes_ == 0 || !task.toolkit->HasPrecompiledHeaders() || size > kMostPrefixBytes ||
      std::count(options.begin(), options.end(), "--device-debug") != 0) {
    return std::nullopt;
  }
  return Prefix{KeyBuilder("prefix")
                    .Add("namespace", task.space)
                    .Add("fork server", task.toolkit->workers().Generation())
                    .Add("target", task.variant.frontend.Number())
                    .Add("directives", text.substr(0, size))
                    .AddEach("root", JobFolder::Roots(*task.files))
                    .AddEach("option", DeferredOptions(options, DeferrableMacros(options)))
                    .Finish(),
                size};
}

MacroNames PrecompiledHeaders::Deferred(const Family& family, const Task& task) {
  MacroNames names = DeferrableMacros(task.action.options);
  std::erase_if(names, [&](const std::string& name) { return family.pinned.contains(name); });
  return names;
}

Digest PrecompiledHeaders::Need(const Family& family, const Task& task) {
  return KeyBuilder("need")
      .Add("files", FileSetDigest(*task.files))
      .AddEach("option", DeferredOptions(task.action.options, Deferred(family, task)))
      .Finish();
}

PrecompiledHeaders::Entry* PrecompiledHeaders::Match(Family& family, const Task& task) {
  for (Entry& entry : family.entries) {
    const PrecompiledHeader& header = *entry.header;
    if (header.options == DeferredOptions(task.action.options, header.deferred) &&
        header.Suits(*task.files)) {
      entry.last_use = ++clock_;
      return &entry;
    }
  }
  return nullptr;
}

std::shared_ptr<const PrecompiledHeader> PrecompiledHeaders::Find(const Prefix& prefix,
                                                                  const Task& task,
                                                                  const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (families_.size() > kMostFamilies) {
    std::erase_if(families_, [](const auto& entry) {
      return entry.second.entries.empty() && !entry.second.building;
    });
  }
  Family& family = families_[prefix.family];
  if (const Entry* entry = Match(family, task)) return entry->header;
  if (const Digest need = Need(family, task); std::exchange(family.last_miss, need) == need) {
    Enqueue(family, {prefix, task, text.substr(0, prefix.size), true});
  }
  return nullptr;
}

void PrecompiledHeaders::Suggest(const Prefix& prefix, const Task& task, const std::string& text) {
  const std::lock_guard lock(mutex_);
  Family& family = families_[prefix.family];
  // After the first, wait for a second miss: a header or a macro may change with every request.
  if (!family.has_built) Enqueue(family, {prefix, task, text.substr(0, prefix.size), false});
}

void PrecompiledHeaders::Enqueue(Family& family, Order order) {
  if (family.building || family.hopeless == Need(family, order.task)) return;
  family.building = true;
  ++pending_;
  order.urgent ? orders_.push_front(std::move(order)) : orders_.push_back(std::move(order));
  if (orders_.size() > kMostOrders) {
    families_[orders_.back().prefix.family].building = false;
    orders_.pop_back();
    --pending_;
  }
  ordered_.notify_one();
}

void PrecompiledHeaders::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (ordered_.wait(lock, stop, [this] { return !orders_.empty(); }) && !stop.stop_requested()) {
    const Order order = std::move(orders_.front());
    orders_.pop_front();
    MacroNames deferred = Deferred(families_[order.prefix.family], order.task);
    lock.unlock();
    std::shared_ptr<const PrecompiledHeader> header;
    try {
      header = Build(order, deferred);
    } catch (const std::exception& error) {
      Log(Level::kDebug, "no precompiled header", {{"reason", error.what()}});
    }
    lock.lock();
    Family& family = families_[order.prefix.family];
    if (header) {
      for (const std::string& name : DeferrableMacros(order.task.action.options)) {
        if (!deferred.contains(name)) family.pinned.insert(name);
      }
      family.entries.push_back({header, ++clock_});
      family.has_built = true;
      Evict();
    } else {
      family.hopeless = Need(family, order.task);
    }
    family.building = false;
    --pending_;
  }
}

std::shared_ptr<const PrecompiledHeader> PrecompiledHeaders::Build(const Order& order,
                                                                   MacroNames& deferred) const {
  const Task& task = order.task;
  const JobFolder folder(scratch_folder_, *task.files, task.read);
  for (int attempt = 1;; ++attempt) {
    Job job = task.PlainJob(folder, Job::Step::kNvrtc, order.text);
    MakePrecompileJob(job, order.prefix.size, deferred);
    job.precompiled = folder.path() + "/tmp/prefix.pch";
    job.idle_priority = !order.urgent;
    Report report = task.toolkit->workers().Run(job);
    if (report.failure.code == Code::kCompile && !deferred.empty()) {
      const MacroNames blamed = BlamedMacros(report.failure.log, deferred);
      std::erase_if(deferred, [&](const std::string& name) {
        return blamed.empty() || attempt >= 4 || blamed.contains(name);
      });
      continue;
    }
    if (report.failure)
      Fail(report.failure.code, "{}\n{}", report.failure.message, report.failure.log);
    const std::string& log = report.result.log;
    if (Contains(log, job.main) || Contains(log, "__archd_")) {
      Fail(Code::kUnsupported, "its diagnostics would differ from a plain compile's: {}", log);
    }
    if (!task.toolkit->Unchanged(Scrutiny::kBinaries))
      Fail(Code::kUnavailable, "the toolkit changed");

    auto header = std::make_shared<PrecompiledHeader>();
    header->path = folder.path() + ".pch";
    if (rename(job.precompiled.c_str(), header->path.c_str()) != 0)
      FailErrno(Code::kInternal, "cannot keep {}", job.precompiled);
    header->bytes = FileStamp::Of(header->path).value().size;
    header->deferred = deferred;
    header->options = job.options;
    header->log = log;
    const JobFolder::Dependencies dependencies = folder.Classify(report.lookups);
    for (const std::string& path : dependencies.read)
      header->read.push_back(*task.files->Find(path));
    for (const std::string& path : dependencies.absent) {
      const auto [root, rest] = LogicalPath::Split(path);
      header->absent.push_back(LogicalPath{root, NormalPath(rest)}.Joined());
    }
    header->lookups = std::move(report.lookups);
    return header;
  }
}

void PrecompiledHeaders::Evict() {
  while (true) {
    uint64_t total = 0;
    std::vector<Entry>* home = nullptr;
    std::vector<Entry>::iterator oldest;
    for (auto& [key, family] : families_) {
      for (auto entry = family.entries.begin(); entry != family.entries.end(); ++entry) {
        total += entry->header->bytes;
        if (home != nullptr && entry->last_use >= oldest->last_use) continue;
        home = &family.entries;
        oldest = entry;
      }
    }
    if (home == nullptr || total <= most_bytes_) return;
    home->erase(oldest);
  }
}

void PrecompiledHeaders::Discard(const Prefix& prefix,
                                 const std::shared_ptr<const PrecompiledHeader>& header) {
  const std::lock_guard lock(mutex_);
  std::erase_if(families_[prefix.family].entries,
                [&](const Entry& entry) { return entry.header == header; });
}

void PrecompiledHeaders::Clear() {
  const std::lock_guard lock(mutex_);
  std::erase_if(families_, [](const auto& entry) { return !entry.second.building; });
}

uint64_t PrecompiledHeaders::bytes() const {
  const std::lock_guard lock(mutex_);
  uint64_t total = 0;
  for (const auto& [key, family] : families_) {
    for (const Entry& entry : family.entries) total += entry.header->bytes;
  }
  return total;
}

uint64_t PrecompiledHeaders::pending() const {
  const std::lock_guard lock(mutex_);
  return pending_;
}

}  // namespace archd::impl
