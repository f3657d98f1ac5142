#include "client/core/retry.h"

#include <thread>

#include "common/base/files.h"
#include "common/base/log.h"

namespace archd::impl {
namespace {

constexpr Millis kLongestDelay(320);
constexpr Millis kPause(20'000);
// A quicker failure costs the next process nothing, and that one may find the daemon back.
constexpr Millis kSlowFailure(500);

}  // namespace

bool Backoff::Await(const Error& error, Deadline limit) {
  if (error.code() != Code::kUnavailable || Clock::now() + delay_ >= limit) return false;
  Log(Level::kDebug, "retrying", {{"reason", error.what()}});
  std::this_thread::sleep_for(delay_);
  delay_ = std::min(delay_ * 2, kLongestDelay);
  return true;
}

std::optional<std::string> Pause::Reason() const {
  if (Clock::now() < until_.load()) return "the daemon did not answer a moment ago";
  const auto stamp = file_.empty() ? std::nullopt : FileStamp::Of(file_);
  if (!stamp || UnixMillis() - stamp->mtime_ns / 1'000'000 >= uint64_t{kPause.count()}) return {};
  return TryReadFile(file_).value_or("");
}

void Pause::Note(const Error& error, Clock::time_point start) {
  if (error.code() != Code::kUnavailable) return;
  until_ = Clock::now() + kPause;
  if (!file_.empty() && Clock::now() - start >= kSlowFailure) ReplaceCacheFile(file_, error.what());
}

}  // namespace archd::impl
