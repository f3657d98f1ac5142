#include "client/shim/fetch.h"

#include <fcntl.h>

#include <mutex>

#include "client/core/resolution.h"
#include "client/core/retry.h"
#include "client/doctor/assembly.h"
#include "common/base/attempt.h"

namespace archd::shim {
namespace {

using namespace archd::impl;  // NOLINT(google-build-using-namespace)

constexpr size_t kMaxAheadBytes = 32 << 20;  // Of PTX, as it is stored.

// On the caller's thread: it may hold the dynamic loader's lock, which another would wait for.
// Gives the last answer.
Resolution::Answer Resolve(const Config& config, std::vector<Request> requests) {
  static auto* const pause = new Pause;
  const auto start = Clock::now();
  Resolution::Answer answer;
  Resolution resolution(
      config, std::move(requests),
      [&](size_t /*request*/, Resolution::Answer given) { answer = std::move(given); });
  if (!resolution.ResolveLocally(pause->Reason().has_value()))
    resolution.ResolveRemotely(Clock::now() + config.timeout);
  if (const Error* error = std::get_if<Error>(&answer)) pause->Note(*error, start);
  return answer;
}

bool IsSecondFrom(const std::string& file, const Host& host) {
  static std::mutex mutex;
  static auto* const counts = new std::map<std::pair<std::string, uint32_t>, int>;
  const std::lock_guard lock(mutex);
  return ++(*counts)[{file, host.sm}] == 2;
}

// The runtime loads one fatbin at a time, and each would cost a round trip. This brings whatever
// the farm has for the whole file into the local cache.
void FetchAhead(const Config& config, const std::string& path, const Host& host) {
  const Mapping file = MapFile(Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)), path);
  const DeviceCode code = ReadDeviceCode(file.bytes).value_or(DeviceCode());
  std::vector<Request> requests;
  size_t bytes = 0;
  for (const Fatbin& fatbin : code.fatbins) {
    std::optional<Request> request = AssemblyFor(fatbin, {}, host);
    if (!request) continue;
    bytes += request->ptx[0].payload.size();
    if (bytes > kMaxAheadBytes) continue;
    requests.emplace_back(std::move(*request)).hit_only = true;
  }
  Resolve(config, std::move(requests));
}

}  // namespace

std::string FetchCubin(const Request& request, const ProgramImage& image, const Host& host,
                       bool driver_can) {
  Config config = Config::Load();
  if (driver_can) config.patience = {};
  const Resolution::Answer answer = Resolve(config, {request});
  if (const Error* error = std::get_if<Error>(&answer)) throw Error(error->code(), error->what());
  const Image& cubin = *std::get<0>(answer);
  // Otherwise each image is fetched by itself.
  BestEffort("fetch ahead", [&] {
    const std::string library = cubin.origin == Origin::kServer ? image.Library() : "";
    if (!library.empty() && IsSecondFrom(library, host)) FetchAhead(config, library, host);
  });
  return cubin.result.image;
}

}  // namespace archd::shim
