#include "server/store/state.h"

#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/model/record.h"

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
  const std::string text = TryReadFile(marker).value_or("");
  std::string_view number = Trim(text);
  const uint64_t format = Consume(number, kFormatName) ? ParseNumber(number).value_or(0) : 0;
  if (format > kFormat)
    Fail(Code::kInvalid, "the store {} has format {}, from a newer archd", path, format);
  if (format != kFormat) WriteFile(marker, Format("{}{}\n", kFormatName, kFormat));
  MakeFolders(path_ + "/state");
  MakeFolders(memo());
}

std::optional<std::string> StoreFolder::Read(const std::string& name) const {
  for (const char* copy : {"", ".copy"}) {
    const std::string file = Format("{}/state/{}{}", path_, name, copy);
    const auto bytes = TryReadFile(file);
    if (!bytes) continue;
    if (auto body = Unseal(*bytes, Digest::Of(name))) return body;
    Log(Level::kError, "damaged state file is set aside", {{"path", file}});
    rename(file.c_str(), Format("{}.damaged-{}", file, UnixSeconds()).c_str());
  }
  return std::nullopt;
}

void StoreFolder::Write(const std::string& name, std::string_view content) const {
  const std::string record = SealRecord(Digest::Of(name), 0, content, Packing::kPlain);
  const std::string file = Format("{}/state/{}", path_, name);
  ReplaceFile(file, record, Durability::kDurable);
  try {
    ReplaceFile(file + ".copy", record, Durability::kDurable);
  } catch (const Error&) {
    unlink((file + ".copy").c_str());  // An outdated copy could bring a revoked token back.
  }
}

}  // namespace archd::impl
