#include "client/launcher/call/host_options.h"

#include <algorithm>

#include "client/launcher/call/uncached.h"

namespace archd::impl::launcher {
namespace {

using enum Setting::Kind;

bool StartsWithAny(std::string_view word, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return word.starts_with(prefix); });
}

// The tracer catches the files that an option writes. These also depend on the output's name, on
// time or on the command line, or change what the preprocessor prints.
bool IsRepeatable(std::string_view word) {
  if (word.starts_with("-Wp"))
    return !word.starts_with("-Wp,") ||
           (StartsWithAny(word, {"-Wp,-D", "-Wp,-U"}) && word.rfind(',') == 3);
  return StartsWithAny(word, {"-W",
                              "-f",
                              "-m",
                              "-O",
                              "-g",
                              "-std=",
                              "-stdlib=",
                              "-pthread",
                              "-pedantic",
                              "-pipe",
                              "-ansi",
                              "-nostdinc",
                              "-rdynamic",
                              "-shared",
                              "-static",
                              "-pie",
                              "-no-pie",
                              "-pg",
                              "--param=",
                              "-Qunused",
                              "--sysroot=",
                              "--target=",
                              "--gcc-toolchain="}) &&
         !StartsWithAny(word,
                        {"-fprofile",       "-fauto-profile", "-fbranch-prob", "-ftest-coverage",
                         "-fcoverage",      "-fplugin",       "-fdump",        "-fopt-info",
                         "-fstack-usage",   "-fcallgraph",    "-fsave-opt",    "-ftime-",
                         "-fmem-report",    "-fmodule",       "-fsyntax-only", "-fdirectives-only",
                         "-fpch",           "-fpreprocessed", "-frecord-",     "-fcompare-debug",
                         "-finput-charset", "-fexec-charset", "-gsplit-dwarf", "-mllvm"});
}

// Takes an option whose value is joined to it or is the next word.
bool TakeWithValue(const Strings& words, size_t& at, Arguments& arguments) {
  using Option = std::pair<std::string_view, Setting::Kind>;
  for (const auto& [name, kind] :
       {Option{"-I", kFolder}, Option{"-iquote", kFolder}, Option{"-isystem", kSystemFolder},
        Option{"-idirafter", kSystemFolder}, Option{"-include", kFile}, Option{"-imacros", kFile},
        Option{"-D", kMacro}, Option{"-U", kText}, Option{"--param", kText}}) {
    std::string_view value = words[at];
    if (!Consume(value, name)) continue;
    if (value.empty() && at + 1 < words.size()) value = words[++at];
    if (value.empty() || value[0] == '-' || (value[0] == '=' && kind != kText)) return false;
    arguments.settings.push_back({Format("host {}", name), std::string(value), kind});
    return true;
  }
  return false;
}

}  // namespace

void ReadHostOptions(const Strings& words, Arguments& arguments) {
  for (size_t at = 0; at < words.size(); ++at) {
    if (TakeWithValue(words, at, arguments)) continue;
    const std::string& word = words[at];
    if (word != "-w" && !IsRepeatable(word)) throw Uncached(Reason::kUnsupportedOption, word);
    const size_t first = word.find('=');
    const size_t last = word.rfind('=');
    if (first != last && word.substr(0, first).ends_with("-prefix-map")) {
      const std::string name = "host " + word.substr(0, first);
      arguments.settings.push_back({name, word.substr(first + 1, last - first - 1), kMappedPrefix});
      arguments.settings.push_back({name, word.substr(last)});
      continue;
    }
    arguments.settings.push_back({"host", word});
    arguments.host_lto |= word.starts_with("-flto");
    arguments.names_files |= arguments.host_lto || (word.starts_with("-g") && word != "-g0");
    if (word.starts_with("-m") && word.contains("=native")) arguments.native_cpu.push_back(word);
  }
}

void ReadWrapperOptions(const Strings& words, Arguments& arguments) {
  for (const std::string& word : words) {
    // These name macros, or files and folders whose use is traced; the others are their values.
    const bool is_plain = word.starts_with('-')
                              ? StartsWithAny(word, {"-I", "-i", "-D", "-U", "-B", "-L", "-l", "-x",
                                                     "--param", "--sysroot", "-Xlinker", "-nostd"})
                              : !word.starts_with('@');
    if (!is_plain) ReadHostOptions({word}, arguments);
  }
}

}  // namespace archd::impl::launcher
