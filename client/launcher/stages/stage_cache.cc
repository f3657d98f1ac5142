#include "client/launcher/stages/stage_cache.h"

namespace archd::impl::launcher {
namespace {

// A stub names its own path in a line marker.
constexpr std::string_view kOwnPath = "\x01own path\x02";

bool IsStub(std::string_view path) { return path.ends_with(".stub.c"); }

}  // namespace

std::optional<Digest> StageCache::KeyOf(const Stage& stage) {
  if (stage.kind != Stage::Kind::kDeviceCompile && stage.kind != Stage::Kind::kAssemble) return {};
  KeyBuilder key("nvcc stage");
  key.Add("toolkit", call_.toolkit_key)
      .Add("program", digests_.Require(stage.words[0], DigestTable::Kind::kProgram));
  if (call_.arguments.names_files && !call_.base.holds_working_folder())
    key.Add("folder", RealPath("."));
  for (size_t at = 1; at < stage.words.size(); ++at) {
    const std::string& word = stage.words[at];
    if (std::ranges::count(stage.reads, word) != 0) {
      key.Add("input", Digest::Of(ReadFile(word)));
    } else if (std::ranges::count(stage.writes, word) == 0 &&
               !stage.words[at - 1].starts_with("--gen_c") &&
               !stage.words[at - 1].starts_with("--gen_device")) {
      key.Add("word", word);
    }
  }
  return key.Finish();
}

const StageResult* StageCache::Restore(const Digest& key, const Stage& stage) {
  for (const auto from : {Published::From::kHere, Published::From::kDaemon}) {
    if (unpacked_.contains(key) || (from == Published::From::kDaemon && !ask_daemon_)) break;
    const std::vector<Pointer> pointers = published_.List(from, key);
    const auto* found = pointers.empty() ? nullptr : published_.Get(pointers[0].package, false);
    if (found == nullptr) continue;
    for (StageResult& result : Decode<Package>(found->body).UnpackStages()) {
      const Digest its_key = result.key;
      unpacked_.emplace(its_key, Unpacked{std::move(result), pointers[0].package});
    }
  }
  const auto found = unpacked_.find(key);
  if (found == unpacked_.end()) return nullptr;
  const auto& [result, package] = found->second;
  if (result.files.size() != stage.writes.size()) return nullptr;
  published_.AddSource(package);
  for (size_t file = 0; file < stage.writes.size(); ++file) {
    const std::string& path = stage.writes[file];
    const std::string& bytes = result.files[file];
    ReplaceFile(path, IsStub(path) ? ReplaceAll(bytes, kOwnPath, path) : bytes,
                Durability::kOutput);
  }
  results_.push_back(result);
  return &result;
}

void StageCache::Add(const Stage& stage, StageResult result) {
  const std::string said = result.messages.out + result.messages.err;
  // Such a message would name a temporary file of this compile in a later one.
  for (const Strings* paths : {&stage.reads, &stage.writes}) {
    if (std::ranges::any_of(*paths, [&](const auto& path) { return said.contains(path); })) return;
  }
  for (const std::string& path : stage.writes) {
    const auto bytes = TryReadFile(path);
    if (!bytes) return;
    result.files.push_back(IsStub(path) ? ReplaceAll(*bytes, path, kOwnPath) : *bytes);
  }
  results_.push_back(std::move(result));
}

}  // namespace archd::impl::launcher
