#include "server/resolve/published_store.h"

#include "common/model/limits.h"
#include "common/model/record.h"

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

// Empty if a package that went into this one is gone, and with it the record of who made it.
std::optional<EntryMetadata> PublishedStore::MetadataOf(const Caller& caller,
                                                        const PublishRequest& request) {
  EntryMetadata metadata{request.source, request.toolkit, caller.name};
  bool fits = true;
  const auto inherit = [&](const std::string& name_space, const Digest& package, bool anywhere) {
    const auto from = store_.FindMetadata({name_space, EntryKind::kPackages, package}, anywhere);
    if (from) fits = InheritPublishers(metadata, name_space, *from) && fits;
    return from.has_value();
  };
  for (const Digest& package : std::set(request.derived_from.begin(), request.derived_from.end())) {
    bool found = false;
    // The caller may have got it from either.
    for (const std::string& name_space : ReadableNamespaces(caller))
      found = inherit(name_space, package, true) || found;
    if (!found) return std::nullopt;
  }
  // Whoever restored the package that this one replaces will name it by the same key.
  inherit(caller.name_space.name, request.package, false);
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
  if (request.derived_from.size() > limits::kLinks)
    Fail(Code::kLimit, "a package may be derived from {} others", limits::kLinks);
  caller.RequireRoom(request.record.size());
  const std::string& name_space = caller.name_space.name;
  const TieredStore::WriteScope scope(store_);
  const std::optional<EntryMetadata> metadata = MetadataOf(caller, request);
  if (!metadata) return;
  store_.Put({name_space, EntryKind::kPackages, request.package}, request.record, *metadata);
  for (const Link& link : request.links)
    store_.AddToList({name_space, EntryKind::kLists, link.list}, {link.note, request.package},
                     *metadata);
  metrics_.CountPackagePublished();
}

}  // namespace archd::impl
