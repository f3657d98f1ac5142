#include "server/store/state.h"

#include <unistd.h>

#include "common/base/attempt.h"
#include "common/base/log.h"
#include "common/model/record.h"
#include "server/store/disk.h"

namespace archd::impl {
namespace {

constexpr std::string_view kFormatName = "archd store ";
constexpr uint64_t kFormat = 1;

}  // namespace

StoreFolder::StoreFolder(const std::string& path) : path_(FullPath(path)) {
  Strings names = ListFolder(path_);
  std::erase(names, "lost+found");
  const std::string marker = path_ + "/FORMAT";
  if (!names.empty() && !FileStamp::Of(marker) && !IsFolder(path_ + "/state")) {
    Fail(Code::kInvalid, "{} is not empty and is not an archd store; choose another --store", path);
  }
  MakePrivateFolder(path_);
  lock_ = LockFile(marker, false);
  if (!lock_) Fail(Code::kUnavailable, "another archd is using the store {}", path);
  const std::string text = ReadFile(marker);
  std::string_view number = Trim(text);
  const uint64_t format = Consume(number, kFormatName) ? ParseNumber(number).value_or(0) : 0;
  if (format > kFormat)
    Fail(Code::kInvalid, "the store {} has format {}, from a newer archd", path, format);
  if (format != kFormat) WriteFile(marker, Format("{}{}\n", kFormatName, kFormat));
  MakeFolders(path_ + "/state");
  if (!IsFolder(path_ + "/state")) Fail(Code::kInvalid, "{}/state is not a folder", path);
  MakeFolders(memo());
}

bool StoreFolder::MayHold(const std::string& path, const std::string& name) {
  const std::string file = Format("{}/state/{}", path, name);
  return IsFolder(path) && !(IsAbsent(file) && IsAbsent(file + ".copy"));
}

std::optional<std::string> StoreFolder::Read(const std::string& name) const {
  const std::string file = Format("{}/state/{}", path_, name);
  const auto read = [](const std::string& path) {
    return IsAbsent(path) ? std::nullopt : std::optional(ReadFile(path));
  };
  const std::optional<std::string> first = read(file);
  const std::optional<std::string> second = read(file + ".copy");
  if (!first && !second) return std::nullopt;
  std::optional<std::string> body = Unseal(first, Digest::Of(name));
  if (!body) body = Unseal(second, Digest::Of(name));
  if (!body) {
    Fail(Code::kInvalid,
         "{} and its copy are damaged; restore them from a backup, or delete both to go on without",
         file);
  }
  if (first == second) return body;
  Log(Level::kWarn, "state file is repaired from its twin", {{"path", file}});
  try {
    Write(name, *body);
  } catch (const Error& error) {  // The whole copy is still there.
    Log(Level::kError, "store fault", {{"reason", error.what()}});
  }
  return body;
}

void StoreFolder::Write(const std::string& name, std::string_view content) const {
  const std::string record = SealRecord(Digest::Of(name), 0, content, Packing::kPlain);
  const std::string file = Format("{}/state/{}", path_, name);
  ReplaceFile(file, record, Durability::kDurable);
  if (!Attempt("write the second copy",
               [&] { ReplaceFile(file + ".copy", record, Durability::kDurable); }))
    unlink((file + ".copy").c_str());  // An outdated copy could bring a revoked token back.
}

}  // namespace archd::impl
