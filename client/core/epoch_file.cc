#include "client/core/epoch_file.h"

#include <fcntl.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/locations.h"
#include "common/base/log.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr uint64_t kMaxAgeMs = 5 * 60 * 1000;
constexpr uint64_t kRewriteMs = 1000;  // The same answer is written at most this often.
constexpr uint64_t kClockSlackMs = 2000;

// A time in the future says nothing: the clock has been set back since.
bool IsRecent(uint64_t time_ms, uint64_t max_age_ms) {
  const uint64_t now = UnixMillis();
  return time_ms <= now + kClockSlackMs && now < time_ms + max_age_ms;
}

std::string SparePath(const std::string& path) {
  return Format("{}epoch-{}", SocketPrefix(), Digest::Of(path).Short());
}

// The time is this host's, where a file server would stamp the file with its own.
void WriteAt(const std::string& path, std::string_view bytes, uint64_t time_ms) {
  ReplaceFile(path, bytes, Durability::kCache);
  const timespec time{static_cast<time_t>(time_ms / 1000),
                      static_cast<int64_t>(time_ms % 1000 * 1'000'000)};
  utimensat(AT_FDCWD, path.c_str(), std::array{time, time}.data(), 0);
}

}  // namespace

EpochFile::EpochFile(std::string path, std::string_view token)
    : path_(std::move(path)), token_(Digest::Of(token)) {
  Load();
  due_ = !IsRecent(asked_ms_, kMaxAgeMs);
}

void EpochFile::Load() {
  if (path_.empty()) return;
  asked_ms_ = 0;
  LoadIfNewer(path_);
  if (IsRecent(asked_ms_, kMaxAgeMs)) return;
  try {
    LoadIfNewer(SparePath(path_));
  } catch (const Error& error) {
    Log(Level::kDebug, "no runtime folder", {{"problem", error.what()}});
  }
}

void EpochFile::LoadIfNewer(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return;
  uint64_t time_ms = Nanoseconds(status.st_mtim) / 1'000'000;
  if (time_ms > UnixMillis() + kClockSlackMs) time_ms = 0;
  const auto body = Unseal(ReadAll(file, status.st_size), Digest());
  if (!body || time_ms < asked_ms_) return;
  state_ = Decode<State>(*body);
  asked_ms_ = time_ms;
}

void EpochFile::Save() {
  due_ = false;
  if (path_.empty()) return;
  const std::string record = SealRecord(Digest(), 0, Encode(state_), Packing::kPlain);
  for (const bool spare : {false, true}) {
    try {
      return WriteAt(spare ? SparePath(path_) : path_, record, asked_ms_);
    } catch (const Error& error) {
      Log(Level::kWarn, "local cache", {{"problem", error.what()}});
    }
  }
}

void EpochFile::NoteAnswer(uint64_t epoch) {
  if (epoch == 0) return;  // A daemon that is starting has none yet.
  if (epoch == state_.epoch && !away() && !refused() && IsRecent(asked_ms_, kRewriteMs)) return;
  asked_ms_ = UnixMillis();
  state_ = {epoch, asked_ms_, false, refused() ? Digest() : state_.refused_token};
  Save();
}

void EpochFile::NoteAway() {
  Load();  // Another process may have heard a newer epoch.
  state_.away = true;
  asked_ms_ = UnixMillis();
  Save();
}

// The time stays: for other tokens of the namespace, the daemon has not been asked.
void EpochFile::NoteRefusal() {
  Load();
  state_.away = false;
  state_.refused_token = token_;
  Save();
}

}  // namespace archd::impl
