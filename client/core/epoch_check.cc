#include "client/core/epoch_check.h"

#include "common/base/locations.h"
#include "common/base/log.h"
#include "common/base/socket.h"
#include "common/model/protocol.h"

namespace archd::impl {
namespace {

constexpr Millis kFirstReply(80);  // The rest of the 100 ms is for starting the agent.
constexpr Seconds kSilence(2);     // A daemon that is at work speaks every second.

// An install or an upgrade shows in the top of these folders.
bool ToolkitChangedSince(uint64_t time_ms) {
  const auto changed = [&](const std::string& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && Nanoseconds(status.st_ctim) / 1'000'000 >= time_ms;
  };
  for (const ToolkitFolder& toolkit : DefaultToolkitFolders()) {
    for (const char* part : {"", "bin", "include", "lib", "lib64", "nvvm/bin"}) {
      const std::string folder = JoinPath(toolkit.path, part);
      if (std::ranges::any_of(ListFolder(folder), [&](const std::string& name) {
            return changed(JoinPath(folder, name));
          }))
        return true;
    }
  }
  return false;
}

// Throws unless the daemon is worth waiting for.
void RequirePresent(Connection& connection, const EpochFile& file, Deadline deadline) {
  if (connection.endpoint().is_private()) {
    // Starting it takes longer than a warm start may, unless the cache is probably outdated.
    if (ToolkitChangedSince(file.answered_ms())) return;
    if (!ConnectSocket(PrivateSocket())) Fail(Code::kUnavailable, "no private daemon is running");
  }
  // A Lookup is answered at once. A Resolve waits while the daemon examines a changed toolkit.
  try {
    connection.Call(LookupRequest(), {kFirstReply, deadline});
  } catch (const Error& error) {
    if (error.code() != Code::kDenied) throw;
  }
}

}  // namespace

void AwaitEpoch(Connection& connection, EpochFile& file, const Connection::Patience& patience) {
  try {
    file.NoteAnswer(connection.Call(ResolveRequest(), patience).epoch);
  } catch (const Error& error) {
    if (error.code() != Code::kDenied) throw;
    file.NoteRefusal();
  }
}

void CheckEpoch(Connection& connection, EpochFile& file, Deadline deadline) {
  try {
    RequirePresent(connection, file, deadline);
    AwaitEpoch(connection, file, {kSilence, deadline});
    if (file.due()) Fail(Code::kUnavailable, "the daemon gave no epoch");
  } catch (const std::exception& error) {
    Log(Level::kInfo, "local cache not checked", {{"reason", error.what()}});
    file.NoteAway();
    connection.LeaveEpochCheckToAgent(file.path());
  }
}

bool IsStillAway(Connection& connection, EpochFile& file, Deadline deadline) {
  // The private daemon starts when it is called.
  if (!file.away() || connection.endpoint().is_private()) return false;
  CheckEpoch(connection, file, deadline);
  return file.away();
}

}  // namespace archd::impl
