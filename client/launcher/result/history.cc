#include "client/launcher/result/history.h"

#include <set>

#include "client/core/differences.h"
#include "common/base/codec.h"
#include "common/base/compress.h"

namespace archd::impl::launcher {
namespace {

constexpr size_t kHexDigits = 64;

std::vector<KeyField> ReadableFields(const NvccCall& call) {
  std::vector<KeyField> fields;
  for (const auto& [tag, value] : call.fields) {
    const bool is_digest = value.size() == kHexDigits &&
                           value.find_first_not_of("0123456789abcdef") == std::string::npos;
    fields.push_back(
        {tag == "source text" ? std::string(NameOf(call.source())) : tag,
         is_digest ? Fingerprint(Digest::FromHex(value)) : Printable(ShowAbstract(value))});
  }
  return fields;
}

}  // namespace

Digest HistoryKey(const NvccCall& call) {
  return KeyBuilder("nvcc history 2").Add("name", NameOf(call.source())).Finish();
}

std::string HistoryNote(const NvccCall& call) {
  return Compress(Encode(History{ReadableFields(call)}), 3);
}

Strings CompareWithHistory(const NvccCall& call, const std::vector<Pointer>& history) {
  const std::vector<KeyField> now = ReadableFields(call);
  Strings best;
  for (const Pointer& pointer : history) {
    const auto before = Decode<History>(Decompress(pointer.note)).fields;
    Strings reasons = Differences(before, now);
    if (reasons.empty())
      reasons = {before == now ? "the result was evicted" : "the options are in another order"};
    if (best.empty() || reasons.size() < best.size()) best = std::move(reasons);
  }
  return best.empty() ? Strings{"no source of this name was compiled before"} : best;
}

}  // namespace archd::impl::launcher
