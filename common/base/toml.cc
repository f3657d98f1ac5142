#include "common/base/toml.h"

#include <toml++/toml.h>

#include <sstream>

#include "common/base/files.h"

namespace archd::impl {
namespace {

std::string Spell(const toml::node& node, const std::string& path, std::string_view key) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  Fail(Code::kInvalid, "{}:{}: '{}' must be a string, a whole number, true or false", path,
       node.source().begin.line, key);
}

}  // namespace

std::map<std::string, Strings> ReadSettings(const std::string& path) {
  toml::table table;
  try {
    table = toml::parse(ReadFile(path, 1 << 20), path);
  } catch (const toml::parse_error& error) {
    const std::string_view what = error.description();
    Fail(Code::kInvalid, "{}:{}:{}: not valid TOML in UTF-8: {}", path, error.source().begin.line,
         error.source().begin.column, what.substr(0, what.find(", saw")));
  }
  std::map<std::string, Strings> settings;
  for (const auto& [key, node] : table) {
    Strings& values = settings[ReplaceAll(Lower(key.str()), "-", "_")];
    if (const toml::array* array = node.as_array()) {
      for (const toml::node& element : *array) values.push_back(Spell(element, path, key.str()));
    } else {
      values.push_back(Spell(node, path, key.str()));
    }
  }
  return settings;
}

std::string TomlString(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value<std::string>(text),
                              toml::format_flags::allow_multi_line_strings);
  return out.str();
}

}  // namespace archd::impl
