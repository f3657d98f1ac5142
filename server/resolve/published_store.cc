#include "server/resolve/published_store.h"

#include "common/model/limits.h"
#include "common/model/record.h"
#include "server/resolve/stored_actions.h"

namespace archd::impl {
namespace {

// The caller's own, and then its parent.
Strings ReadableNamespaces(const Caller& caller) {
  Strings namespaces = {caller.name_space.name};
  if (!caller.name_space.parent.empty()) namespaces.push_back(caller.name_space.parent);
  return namespaces;
}

}  // namespace

std::optional<PublishedStore::Found> PublishedStore::Lookup(const Caller& caller,
                                                            const LookupRequest& request,
                                                            uint64_t epoch, bool may_wait) {
  const bool hot_only = store_.shared() && !may_wait;
  if (hot_only && request.from_bucket) return std::nullopt;
  const auto read = [&](const StoreKey& key) {
    return hot_only ? store_.hot().Get(key) : store_.Fetch(key);
  };
  const Strings namespaces = ReadableNamespaces(caller);
  Found found{{.epoch = epoch,
               .may_publish = caller.role >= Role::kPublish,
               .has_bucket = store_.shared()}};
  if (!request.action.empty()) {
    found.record = FindAction(namespaces, request.action, !store_.shared() || hot_only);
    if (found.record.empty() && hot_only) return std::nullopt;
    return found;
  }
  std::vector<Pointer>& pointers = found.head.pointers;
  for (const std::string& name_space : namespaces) {
    if (request.list.empty()) break;
    const StoreKey key{name_space, EntryKind::kLists, request.list};
    if (request.from_bucket) store_.RefreshList(key);
    const auto list = read(key);
    if (!list && hot_only) return std::nullopt;
    if (list) Append(pointers, Decode<PointerList>(BodyOf(*list)).pointers);
  }
  const Digest package = pointers.empty() ? request.package : pointers[0].package;
  for (const std::string& name_space : namespaces) {
    if (!found.record.empty() || package.empty() || request.notes_only) break;
    found.record = read({name_space, EntryKind::kPackages, package}).value_or("");
    if (found.record.empty() && hot_only) return std::nullopt;
  }
  if (!found.record.empty()) metrics_.CountPackageServed();
  return found;
}

// The record of the action's result, or nothing. What the daemon ran comes first.
std::string PublishedStore::FindAction(const Strings& namespaces, const Digest& action,
                                       bool hot_only) {
  std::vector<StoreKey> keys;
  for (const EntryKind kind : {EntryKind::kResults, EntryKind::kPublishedResults}) {
    for (const std::string& name_space : namespaces) keys.push_back({name_space, kind, action});
  }
  if (!hot_only) store_.Fetch(keys);  // All at once, into the hot tier.
  for (const StoreKey& key : keys) {
    const auto result = ReadActionResult(key, [&](const StoreKey& entry) {
      return hot_only || entry.kind != EntryKind::kBlobs ? store_.hot().Get(entry)
                                                         : store_.Fetch(entry);
    });
    if (!result) continue;
    metrics_.CountActionHit();
    return SealRecord(action, 0, Encode(*result), Packing::kPlain);
  }
  return {};
}

// Empty if a result that went into these is gone, and with it the record of who made it.
std::optional<EntryMetadata> PublishedStore::MetadataOf(const Caller& caller,
                                                        const PublishRequest& request) {
  EntryMetadata metadata{request.source, request.toolkit, caller.name};
  bool fits = true;
  const auto inherit = [&](const std::string& name_space, const Digest& action, bool anywhere) {
    const auto from =
        store_.FindMetadata({name_space, EntryKind::kPublishedResults, action}, anywhere);
    if (from) fits = InheritPublishers(metadata, name_space, *from) && fits;
    return from.has_value();
  };
  for (const Digest& action : std::set(request.derived_from.begin(), request.derived_from.end())) {
    bool found = false;
    // The caller may have got it from either.
    for (const std::string& name_space : ReadableNamespaces(caller))
      found = inherit(name_space, action, true) || found;
    if (!found) return std::nullopt;
  }
  // Whoever restored a result that one of these replaces will name it by the same key.
  for (const KeyedResult& action : request.actions)
    inherit(caller.name_space.name, action.key, false);
  return fits ? std::optional(std::move(metadata)) : std::nullopt;
}

void PublishedStore::Publish(const Caller& caller, const PublishRequest& request) {
  caller.Require(Role::kPublish, "publishing a result");
  if (!Record::Open(request.record, request.package))
    Fail(Code::kInvalid, "the record is damaged, or belongs under another key");
  if (request.source.size() > limits::kPathBytes || request.links.size() > limits::kLinks ||
      std::any_of(request.links.begin(), request.links.end(),
                  [](const Link& link) { return link.note.size() > limits::kNoteBytes; })) {
    Fail(Code::kLimit, "a package may have a name of {} bytes, and {} links with notes of {}",
         limits::kPathBytes, limits::kLinks, FormatSize(limits::kNoteBytes));
  }
  if (std::max(request.derived_from.size(), request.actions.size()) > limits::kLinks)
    Fail(Code::kLimit, "a package may have {0} actions, and be derived from {0}", limits::kLinks);
  for (const KeyedResult& action : request.actions) {
    // Kernels are compiled from the content store too, so nothing may enter it under another's
    // digest.
    for (const auto& [name, digest, record] : action.result.outputs) {
      const std::optional<std::string> content = Unseal(record, digest);
      if (!content || content->size() > limits::kFileBytes || Digest::Of(*content) != digest)
        Fail(Code::kInvalid, "an output is too large, or does not match its digest {}",
             Hex(digest.bytes()));
      caller.RequireRoom(record.size());
    }
  }
  caller.RequireRoom(request.record.size());
  const std::string& name_space = caller.name_space.name;
  const TieredStore::WriteScope scope(store_);
  const std::optional<EntryMetadata> metadata = MetadataOf(caller, request);
  if (!metadata) return;
  for (const auto& [key, result] : request.actions)
    WriteActionResult(store_, {name_space, EntryKind::kPublishedResults, key}, result, *metadata);
  if (request.package.empty()) return;
  store_.Put({name_space, EntryKind::kPackages, request.package}, request.record, *metadata);
  for (const Link& link : request.links)
    store_.AddToList({name_space, EntryKind::kLists, link.list}, {link.note, request.package},
                     *metadata);
  metrics_.CountPackagePublished();
}

}  // namespace archd::impl
