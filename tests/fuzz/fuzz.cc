// One libFuzzer target for every parser that archd wrote; the first byte chooses the parser.
// An Error is a fine answer. A crash, another exception or a sanitizer's report is not.
#include "client/doctor/assembly.h"
#include "client/doctor/containers.h"
#include "client/doctor/gpus.h"
#include "client/doctor/wording.h"
#include "client/launcher/call/arguments.h"
#include "client/launcher/call/path_remapper.h"
#include "client/launcher/call/words.h"
#include "client/launcher/result/preprocessed.h"
#include "common/image/names.h"
#include "common/image/ptx.h"
#include "common/model/keys.h"
#include "common/model/protocol.h"
#include "common/model/recipe.h"
#include "common/model/record.h"
#include "common/model/scan.h"
#include "server/worker/prune.h"

namespace archd::impl {
namespace {

void Source(std::string_view text) {
  ScanIncludes(text);
  Vocabulary vocabulary;
  vocabulary.AddSource(text);
  vocabulary.CanSpell(text.substr(0, 100));
  for (const LeadingInclude& include : LeadingIncludes(text)) {
    if (include.end > text.size()) abort();
  }
}

void Options(std::string_view text) {
  Strings arguments;
  for (const std::string_view argument : Split(text, "\n")) arguments.emplace_back(argument);
  MakeRecipe(ParseOptions(arguments).canonical, Compiler::kAuto);
}

void Call(std::string_view bytes) {
  const auto request = Decode<ResolveRequest>(bytes);
  for (const FileSet& set : request.file_sets) Validate(set);
  for (const Action& action : request.actions) {
    Validate(action);
    MakeRecipe(action.options, action.compiler);
    RequestKey(SourceDigest(action, {}), action.spec);
  }
}

void Reply(std::string_view bytes) {
  if (bytes.starts_with("archdbnd")) Bundle("x", bytes).Source("x");
  Record::Open(bytes);
  OnlyEntry(Decode<Result>(bytes).image);
}

void Binary(std::string_view bytes) {
  if (IsArchive(bytes)) ReadArchive(bytes);
  Examination examination({{"", 61}, {"", 90, {12, 2}}}, true);
  if (const auto code = ReadDeviceCode(bytes)) {
    for (const Fatbin& fatbin : code->fatbins) AssemblyFor(fatbin, code->units, {"", 90});
    examination.Add("x", "x", *code);
  }
  for (const FileReport& file : examination.files()) Remedy(file, examination, 1);
  ReadCubin(ElfFile(bytes));
}

void Ptx(std::string_view text) {
  ReadPtx(text);
  PruneLibraryVariables(text, {}, Vocabulary(Strings{"x"}));
  ReadPtxHeader(text);
}

void Names(std::string_view text) {
  const std::string_view name = text.substr(0, text.size() / 2);
  NameIndex().Find(std::vector<KernelFacts>{{.signature = std::string(text.substr(name.size()))}},
                   name);
}

void Words(std::string_view text) {
  switch (text.size() % 4) {
    case 0:
      Target::ParseList(text);
      break;
    case 1:
      CudaVersion::Parse(text);
      break;
    case 2:
      ParseSize(text);
      break;
    default:
      FindGpu(text);
  }
}

void NvccCall(std::string_view text) {
  const launcher::PathRemapper remapper({"/a", "/b/c"});
  if (remapper.Concrete(remapper.AbstractText(text)) != text) abort();
  if (text.contains("opt")) return;  // An options file would be read from this machine.
  const launcher::Arguments arguments = launcher::Arguments::Parse(launcher::SplitFlags(text));
  arguments.DepfilePath();
  arguments.DepfileTarget();
}

void NvccText(std::string_view text) {
  launcher::ReadPassages(text);
  launcher::SplitCommand(text);
}

}  // namespace
}  // namespace archd::impl

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace archd::impl;
  constexpr std::array kParsers = {Source, Options, Call,  Reply,    Binary,
                                   Ptx,    Names,   Words, NvccCall, NvccText};
  try {
    if (size > 0)
      kParsers[data[0] % kParsers.size()]({reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const Error&) {
  }
  return 0;
}
