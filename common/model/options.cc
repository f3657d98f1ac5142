#include "common/model/options.h"

#include <algorithm>
#include <utility>

#include "common/model/option_table.h"

namespace archd::impl {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string_view CanonicalName(const OptionRule& rule) {
  return rule.names.substr(0, rule.names.find(' '));
}

struct Spelling {
  const OptionRule* rule = nullptr;
  std::optional<std::string_view> value;
};

Spelling Recognize(std::string_view argument) {
  // NVRTC takes "-D X" as one argument.
  const size_t end = argument.find_first_of("= \t");
  if (const OptionRule* rule = FindRule(argument.substr(0, end))) {
    if (end == kNone) return {rule, {}};
    return {rule, Trim(argument.substr(end + 1))};
  }
  for (const std::string_view name : {argument.substr(0, 2), argument.substr(0, 8)}) {
    const OptionRule* rule = FindRule(name);
    if (rule == nullptr || rule->arity != OptionRule::kJoined) continue;
    const std::string_view value = argument.substr(name.size());
    // Not every word that starts with -l or -O is a library or a level.
    if (name == "-l" && !value.starts_with("cu") && value != "m" && value != "pthread") break;
    if (name == "-O" && value.size() != 1) break;
    return {rule, value};
  }
  Fail(Code::kInvalid, "unknown compiler option '{}'; `archctl build --options` lists those known",
       argument);
}

// nvcc hands its arguments to a shell, so values that reach it are words and nothing more.
void CheckWord(std::string_view name, std::string_view value) {
  if (!std::all_of(value.begin(), value.end(), [](char c) {
        return (IsIdentifierChar(c) && c != '$') || Contains("+-=,.", {&c, 1});
      })) {
    Fail(Code::kInvalid, "'{}' is not a valid value for {}", value, name);
  }
}

// Cuts at commas outside brackets and quotes. "\," is nvcc's spelling of a plain comma.
Strings SplitMacroList(std::string_view text) {
  Strings pieces(1);
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' && i + 1 < text.size()) {
      if (text[++i] != ',') pieces.back() += c;
      pieces.back() += text[i];
      continue;
    }
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (Contains("(<[{", {&c, 1})) {
      ++depth;
    } else if (Contains(")>]}", {&c, 1})) {
      depth = std::max(depth - 1, 0);
    } else if (c == ',' && depth == 0) {
      pieces.emplace_back();
      continue;
    }
    pieces.back() += c;
  }
  return pieces;
}

bool StartsLikeMacro(std::string_view text, std::string_view followers) {
  const std::string_view name = ConsumeWhile(text, IsIdentifierChar);
  return !name.empty() && !IsDigit(name[0]) &&
         (text.empty() || Contains(followers, text.substr(0, 1)));
}

// nvcc reads -DA=1,B=2 as two macros, and NVRTC as one.
Strings SplitMacros(std::string_view text) {
  const Strings pieces = SplitMacroList(text);
  Strings macros{pieces[0]};
  for (const std::string& piece : std::span(pieces).subspan(1)) {
    if (!StartsLikeMacro(piece, "=")) {
      macros.back() += "," + piece;
    } else if (Contains(piece, "=") || !Contains(macros.back(), "=")) {
      macros.push_back(piece);
    } else {
      Fail(Code::kInvalid,
           "-D{} is ambiguous: nvcc would also define {}, NVRTC would not. Give a -D for each "
           "macro, or write \\, for a comma within the value",
           text, piece);
    }
  }
  return macros;
}

class Parser {
 public:
  void ParseAll(const Strings& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string_view argument = Trim(arguments[i]);
      if (argument.empty()) continue;
      auto [rule, value] = Recognize(argument);
      if (rule->treatment == OptionRule::kRefused) {
        Fail(Code::kInvalid, "the option '{}' is refused: {}", argument, rule->note);
      }
      if (rule->arity == OptionRule::kFlag) {
        if (value) Fail(Code::kInvalid, "the option '{}' takes no value", argument);
      } else if (!value && i + 1 < arguments.size()) {
        value = Trim(arguments[++i]);
      }
      if (rule->arity != OptionRule::kFlag && value.value_or("").empty()) {
        Fail(Code::kInvalid, "the option '{}' needs a value", argument);
      }
      Take(*rule, value.value_or(""));
    }
  }

  ParsedOptions Finish() {
    ParseHostOptions();
    Append(result_.include_folders, system_folders_);
    return std::move(result_);
  }

 private:
  void Take(const OptionRule& rule, std::string_view value) {
    const std::string_view name = CanonicalName(rule);
    std::string lower;
    if (!rule.values.empty()) {
      value = lower = Lower(value);
      if (!IsOneOf(value, rule.values)) {
        Fail(Code::kInvalid, "'{}' is not a valid value for {}; it takes {}", value, name,
             rule.values);
      }
    }
    if (rule.treatment == OptionRule::kTranslated) return Translate(name, value);
    if (rule.treatment == OptionRule::kDropped) return;
    CheckWord(name, value);
    Keep(name, value);
  }

  void Translate(std::string_view name, std::string_view value) {
    if (name == "--define-macro" || name == "--undefine-macro") {
      for (const std::string& macro : SplitMacros(value)) {
        if (!StartsLikeMacro(macro, name == "--define-macro" ? "=(" : "")) {
          Fail(Code::kInvalid, "'{}' does not start with the name of a macro", macro);
        }
        Keep(name, ReplaceAll(macro, ",", "\\,"));
      }
    } else if (name == "--include-path") {
      result_.include_folders.emplace_back(value);
    } else if (name == "--system-include") {
      system_folders_.emplace_back(value);
    } else if (name == "--device-c") {
      result_.canonical.emplace_back(kRelocatableOption);
    } else if (name == "--resource-usage") {
      Keep("--ptxas-options", "-v");
    } else if (name == "--ptxas-options") {
      TakePtxasOptions(value);
    } else if (name == "--compiler-options") {
      for (const std::string_view word : Split(value, ", \"")) host_options_.emplace_back(word);
    } else if (name == "-Xcudafe") {
      TakeFrontEndOptions(value);
    } else if (Contains(value, "\"")) {
      Fail(Code::kInvalid, "'{}' is not a valid value for {}", value, name);
    } else {
      Keep(name, value);
    }
  }

  void TakePtxasOptions(std::string_view list) {
    for (const std::string_view word : Split(list, ", \"")) {
      CheckWord("-Xptxas", word);
      std::string_view name = word.substr(0, word.find('='));
      const bool is_value = ConsumeWhile(name, [](char c) { return c == '-'; }).empty();
      if (is_value ? Contains(word, ".") : !IsSafePtxasOption(name)) {
        Fail(Code::kInvalid, "the option '-Xptxas {}' is refused: it is not known to be safe",
             word);
      }
      Keep("--ptxas-options", word);
    }
  }

  void TakeFrontEndOptions(std::string_view list) {
    for (const std::string_view word : Split(list, " \"")) {
      const std::string_view name = word.substr(0, word.find('='));
      if (name != "--diag_suppress" && name != "--diag_warning" && name != "--diag_error" &&
          name != "--display_error_number") {
        Fail(Code::kInvalid, "the option '-Xcudafe {}' is refused: it is not known to be safe",
             word);
      }
      ParseAll({ReplaceAll(ReplaceAll(name, "_", "-"), "warning", "warn")
                    .append(word.substr(name.size()))});
    }
  }

  // Taken last, since an option and its value may each have their own -Xcompiler.
  void ParseHostOptions() {
    const Strings words = std::move(host_options_);
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (word == "-D" || word == "-U" || word == "-I" || word == "-isystem") {
        ParseAll({word, ++i < words.size() ? words[i] : ""});
      } else if (word.starts_with("-D") || word.starts_with("-U") || word.starts_with("-I") ||
                 word.starts_with("-isystem")) {
        ParseAll({word});
      } else if (!IsHostOnlyOption(word)) {
        Fail(Code::kInvalid, "the option '-Xcompiler {}' is refused: it is not known to be safe",
             word);
      }
    }
  }

  void Keep(std::string_view name, std::string_view value) {
    std::string& option = result_.canonical.emplace_back(name);
    if (!value.empty()) option.append("=").append(value);
  }

  ParsedOptions result_;
  Strings system_folders_;
  Strings host_options_;
};

}  // namespace

ParsedOptions ParseOptions(const Strings& arguments) {
  Parser parser;
  parser.ParseAll(arguments);
  return parser.Finish();
}

}  // namespace archd::impl
