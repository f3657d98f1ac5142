// What archctl prints. Text from sources, binaries and daemons never drives the terminal.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "common/base/clock.h"
#include "common/base/text.h"

namespace archd::impl {

using Json = nlohmann::ordered_json;

// To standard output. Throws kInvalid if that fails.
void Print(std::string_view text);
void PrintJson(const Json& json);
// Columns are as wide as their content.
void PrintTable(const std::vector<Strings>& rows);
// Creates the folders on the way. Throws kInvalid.
void WriteUserFile(const std::string& path, std::string_view bytes);
// To standard error, as a line of its own.
void Note(std::string_view text);

// One line on standard error, redrawn in place. Silent unless that is a terminal, and for work
// that ends within a moment.
class ProgressLine {
 public:
  ~ProgressLine() { Clear(); }

  void Show(std::string_view action, size_t done, size_t total);
  void Clear();

 private:
  const Clock::time_point start_ = Clock::now();
  bool shown_ = false;
};

}  // namespace archd::impl
