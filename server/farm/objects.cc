#include "server/farm/objects.h"

#include "common/base/codec.h"

namespace archd::impl {
namespace {

constexpr size_t kUsualHeadBytes = 4096;
constexpr size_t kMaxHeadBytes = 1 << 20;

size_t HeadBytes(std::string_view object) {
  return kRecordHeaderBytes + std::min(StampOf(object), kMaxHeadBytes);
}

}  // namespace

std::string ObjectFolder(const std::string& name_space) {
  return name_space.empty() ? "cache/" : "cache/" + name_space + "/";
}

std::string ObjectFolder(const std::string& name_space, EntryKind kind) {
  return Format("{}{}/", ObjectFolder(name_space), static_cast<char>(kind));
}

std::string ObjectName(const StoreKey& key) {
  return ObjectFolder(key.name_space, key.kind) + Hex(key.digest.bytes());
}

std::optional<StoreKey> KeyOfObject(const std::string& name) {
  const auto steps = Split(name, "/");
  if (steps.size() != 4 || steps[3].size() != 64 ||
      steps[3].find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return std::nullopt;
  return StoreKey{std::string(steps[1]), static_cast<EntryKind>(steps[2][0]),
                  Digest::FromHex(std::string(steps[3]))};
}

std::string ObjectHead(const StoreKey& key, EntryMetadata metadata) {
  if (key.kind != EntryKind::kActions && key.kind != EntryKind::kUploads) metadata.keeps.clear();
  metadata.unshared = false;
  const std::string body = Encode(metadata);
  return SealRecord(Digest::Of(key.Bytes()), body.size(), body, Packing::kPlain);
}

std::optional<EntryMetadata> ConsumeHead(const StoreKey& key, std::string& object) {
  if (object.size() < kRecordHeaderBytes) return std::nullopt;
  const std::string head = object.substr(0, HeadBytes(object));
  const std::optional<std::string> body = Unseal(head, Digest::Of(key.Bytes()));
  if (!body) return std::nullopt;
  object.erase(0, head.size());
  return Decode<EntryMetadata>(*body);
}

std::optional<EntryMetadata> ReadHead(Bucket& bucket, const StoreKey& key) {
  std::string start = bucket.Get(ObjectName(key), kUsualHeadBytes).value_or("");
  if (start.size() == kUsualHeadBytes && HeadBytes(start) > start.size())
    start = bucket.Get(ObjectName(key), HeadBytes(start)).value_or("");
  return ConsumeHead(key, start);
}

}  // namespace archd::impl
