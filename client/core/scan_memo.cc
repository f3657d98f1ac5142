#include "client/core/scan_memo.h"

#include "client/core/disk.h"
#include "common/base/locations.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

// Device and inode numbers mean nothing on another host that shares the folder.
Digest MemoKey() {
  return KeyBuilder("file memo 2").Add("host", HostName()).Add("version", Version()).Finish();
}

}  // namespace

ScanMemo::ScanMemo(std::string storage) : storage_(std::move(storage)) {
  Stored stored =
      Decode<Stored>(Unseal(TryReadFile(storage_).value_or(""), MemoKey()).value_or(""));
  entries_.reserve(stored.entries.size());
  for (Entry& entry : stored.entries) {
    entry.settled = true;
    const FileStamp stamp = entry.stamp;
    entries_.emplace(stamp, std::move(entry));
  }
}

const FileFacts& ScanMemo::Get(const std::string& path, const FileStamp& stamp) {
  auto found = entries_.find(stamp);
  if (found == entries_.end()) {
    Entry entry{.stamp = stamp, .settled = stamp.Settled()};
    entry.facts = FactsOf(ReadSource(path));
    // If the path led elsewhere during the read, these are another file's facts.
    entry.settled = entry.settled && FileStamp::Of(path) == stamp;
    changed_ = changed_ || entry.settled;
    found = entries_.emplace(stamp, std::move(entry)).first;
  }
  found->second.used = true;
  return found->second.facts;
}

size_t ScanMemo::Save() {
  if (!std::exchange(changed_, false) || storage_.empty()) return 0;
  // Other sources in the same folders may need the unused entries, but most are of old edits.
  size_t spare = 4000;
  Stored stored;
  for (const auto& [stamp, entry] : entries_) {
    if (!entry.settled || (!entry.used && spare == 0)) continue;
    if (!entry.used) --spare;
    stored.entries.push_back(entry);
  }
  const std::string record = SealRecord(MemoKey(), 0, Encode(stored), Packing::kPlain);
  return ReplaceCacheFile(storage_, record) ? record.size() : 0;
}

}  // namespace archd::impl
