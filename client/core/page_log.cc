#include "client/core/page_log.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr off_t kTurnoverBytes = 2 << 20;
constexpr std::string_view kMark = "\narchd page ";  // Then the record's size, and a newline.

}  // namespace

size_t AppendPage(const std::string& path, std::string_view page) {
  const std::string record = SealRecord({}, 0, page, Packing::kZstd);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!WriteAll(file.get(), Format("{}{}\n", kMark, record.size()) + record)) return 0;
  if (lseek(file.get(), 0, SEEK_CUR) > kTurnoverBytes)
    rename(path.c_str(), (path + ".old").c_str());
  return record.size();
}

Strings ReadPages(const std::string& path) {
  Strings pages;
  for (const char* suffix : {".old", ""}) {
    const std::string bytes = TryReadFile(path + suffix).value_or("");
    std::string_view rest = bytes;
    // Searching for each mark passes over a page that a crash cut short.
    for (size_t at = 0; (at = rest.find(kMark)) != std::string_view::npos;) {
      rest.remove_prefix(at + kMark.size());
      const uint64_t size = ParseNumber(ConsumeWhile(rest, IsDigit)).value_or(0);
      if (!Consume(rest, "\n")) continue;
      if (const auto record = Record::Open(rest.substr(0, size))) pages.push_back(record->Body());
    }
  }
  return pages;
}

}  // namespace archd::impl
