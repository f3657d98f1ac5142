#include "server/farm/objects.h"

#include "common/base/codec.h"

namespace archd::impl {

std::string ObjectFolder(const std::string& space) {
  return space.empty() ? "cache/" : "cache/" + space + "/";
}

std::string ObjectName(const StoreKey& key) {
  return Format("{}{}/{}", ObjectFolder(key.space), static_cast<char>(key.shelf),
                Hex(key.digest.bytes()));
}

std::optional<StoreKey> KeyOfObject(const std::string& name) {
  const auto steps = Split(name, "/");
  if (steps.size() != 4 || steps[3].size() != 64 ||
      steps[3].find_first_not_of("0123456789abcdef") != std::string_view::npos)
    return std::nullopt;
  return StoreKey{std::string(steps[1]), static_cast<Shelf>(steps[2][0]),
                  Digest::FromHex(std::string(steps[3]))};
}

std::string ObjectHead(const StoreKey& key, Label label) {
  if (key.shelf != Shelf::kActions) label.keeps.clear();
  const std::string body = Encode(label);
  return SealRecord(Digest::Of(key.Bytes()), body.size(), body, Packing::kPlain);
}

std::optional<Label> ConsumeHead(const StoreKey& key, std::string& object) {
  if (object.size() < kRecordHeaderBytes) return std::nullopt;
  const std::string head =
      object.substr(0, std::min(kRecordHeaderBytes + StampOf(object), kMostHeadBytes));
  const std::optional<std::string> body = Unseal(head, Digest::Of(key.Bytes()));
  if (!body) return std::nullopt;
  object.erase(0, head.size());
  return Decode<Label>(*body);
}

}  // namespace archd::impl
