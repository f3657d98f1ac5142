#include "server/resolve/resolver.h"

#include "common/model/limits.h"
#include "common/model/record.h"

namespace archd::impl {

std::shared_ptr<const Outcome> Resolver::Share(std::string record) {
  constexpr size_t kLargeBytes = 64 << 10;
  const auto own = [&] {
    return std::make_shared<const Outcome>(Outcome{.record = std::move(record)});
  };
  if (record.size() < kLargeBytes) return own();
  const std::lock_guard lock(mutex_);
  if (being_sent_.size() >= next_sweep_) {
    std::erase_if(being_sent_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * being_sent_.size() + 64;
  }
  std::weak_ptr<const Outcome>& known = being_sent_[record.substr(0, kRecordHeaderBytes)];
  std::shared_ptr<const Outcome> outcome = known.lock();
  if (!outcome) known = outcome = own();
  return outcome;
}

void Resolver::PutBlobs(const Caller& caller, const PutBlobsRequest& request) {
  caller.Require(Role::kBuild, "uploading files");
  for (const Blob& blob : request.blobs) {
    if (blob.content.size() > limits::kFileBytes) {
      Fail(Code::kLimit, "a file has {}; the limit on file size is {}",
           FormatSize(blob.content.size()), FormatSize(limits::kFileBytes));
    }
    if (Digest::Of(blob.content) != blob.digest) {
      Fail(Code::kInvalid, "an uploaded file does not match its digest {}",
           Hex(blob.digest.bytes()));
    }
    const std::string record = SealRecord(blob.digest, 0, blob.content, Packing::kZstd);
    caller.RequireRoom(record.size());
    parts_.store.Put({caller.name_space.name, EntryKind::kBlobs, blob.digest}, record,
                     {.token = caller.name});
  }
}

}  // namespace archd::impl
