#include "client/cli/terminal.h"

#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/base/files.h"

namespace archd::impl {

void Print(std::string_view text) {
  if (!WriteAll(STDOUT_FILENO, Printable(text)))
    FailErrno(Code::kInvalid, "cannot write the output");
}

void PrintJson(const Json& json) {
  Print(json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n");
}

void PrintTable(const std::vector<Strings>& rows) {
  std::vector<size_t> widths;
  for (const Strings& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text += Format("{:{}}", row[i], i + 1 < row.size() ? widths[i] + 2 : 0);
    text += '\n';
  }
  Print(text);
}

void WriteUserFile(const std::string& path, std::string_view bytes) {
  try {
    std::filesystem::create_directories(JoinPath(FolderOf(path), "."));
    // /dev/null and pipes are written to, not replaced.
    if (std::filesystem::exists(path) && !FileStamp::Of(path)) return WriteFile(path, bytes);
    ReplaceFile(path, bytes, Durability::kOutput);
  } catch (const std::exception& error) {
    throw Error(Code::kInvalid, error.what());
  }
}

void Note(std::string_view text) {
  WriteAll(STDERR_FILENO, Printable(text.substr(0, text.find_last_not_of('\n') + 1)) + "\n");
}

void ProgressLine::Show(std::string_view action, size_t done, size_t total) {
  const uint64_t elapsed_ms = MillisSince(start_);
  if (elapsed_ms < 300 || isatty(STDERR_FILENO) == 0) return;
  WriteAll(STDERR_FILENO,
           Format("\r\x1b[K{}: {} of {} done, {} s", action, done, total, elapsed_ms / 1000));
  shown_ = true;
}

void ProgressLine::Clear() {
  if (std::exchange(shown_, false)) WriteAll(STDERR_FILENO, "\r\x1b[K");
}

}  // namespace archd::impl
