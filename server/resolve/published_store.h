// Keeps what clients publish, and hands it to others. Kernels are never served from here.
#pragma once

#include "server/resolve/resolver.h"

namespace archd::impl {

// Thread-safe.
class PublishedStore {
 public:
  PublishedStore(TieredStore& store, Metrics& metrics) : store_(store), metrics_(metrics) {}

  struct Found {
    LookupReply head;  // Without a piece.
    std::string record;
  };
  // Without `may_wait`, empty if the bucket would have to be asked.
  std::optional<Found> Lookup(const Caller& caller, const LookupRequest& request, uint64_t epoch,
                              bool may_wait);
  void Publish(const Caller& caller, const PublishRequest& request);

 private:
  std::string FindAction(const Strings& namespaces, const Digest& action, bool hot_only);
  std::optional<EntryMetadata> MetadataOf(const Caller& caller, const PublishRequest& request);

  TieredStore& store_;
  Metrics& metrics_;
};

}  // namespace archd::impl
