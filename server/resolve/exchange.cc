#include "server/resolve/exchange.h"

#include "common/model/limits.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

// The caller's own, and then its parent.
Strings ReadableSpaces(const Caller& caller) {
  Strings spaces = {caller.space.name};
  if (!caller.space.parent.empty()) spaces.push_back(caller.space.parent);
  return spaces;
}

}  // namespace

void Exchange::Lookup(const Caller& caller, const LookupRequest& request, uint64_t epoch,
                      const Sink<LookupReply>& sink) {
  constexpr size_t kPieceBytes = 256 << 10;  // So that a slow line is not taken for a dead one.
  const Strings spaces = ReadableSpaces(caller);
  LookupReply reply{
      .epoch = epoch, .may_publish = caller.role >= Role::kPublish, .has_bucket = store_.shared()};
  for (const std::string& space : spaces) {
    if (request.list.empty()) break;
    const StoreKey key{space, Shelf::kLists, request.list};
    if (request.from_bucket) store_.RefreshList(key);
    if (const auto list = store_.Fetch(key))
      Append(reply.pointers, Decode<PointerList>(BodyOf(*list)).pointers);
  }
  const Digest package = reply.pointers.empty() ? request.package : reply.pointers[0].package;
  std::optional<std::string> record;
  for (const std::string& space : spaces) {
    if (!record && !package.empty() && !request.notes_only)
      record = store_.Fetch({space, Shelf::kPackages, package});
  }
  if (record) metrics_.CountPackageServed();
  std::string_view rest = record ? std::string_view(*record) : "";
  for (bool connected = true; connected; reply = {}) {
    reply.piece = rest.substr(0, kPieceBytes);
    rest.remove_prefix(reply.piece.size());
    connected = sink(reply, rest.empty()) && !rest.empty();
  }
}

// Empty if a package that went into this one is gone, and with it the record of who made it.
std::optional<Label> Exchange::LabelOf(const Caller& caller, const PublishRequest& request) {
  Label label{request.source, request.toolkit, caller.name};
  bool fits = true;
  const auto inherit = [&](const std::string& space, const Digest& package, bool anywhere) {
    const auto from = store_.FindLabel({space, Shelf::kPackages, package}, anywhere);
    if (from) fits = InheritPublishers(label, space, *from) && fits;
    return from.has_value();
  };
  for (const Digest& package : std::set(request.derived_from.begin(), request.derived_from.end())) {
    bool found = false;
    // The caller may have got it from either.
    for (const std::string& space : ReadableSpaces(caller))
      found = inherit(space, package, true) || found;
    if (!found) return std::nullopt;
  }
  // Whoever restored the package that this one replaces will name it by the same key.
  inherit(caller.space.name, request.package, false);
  return fits ? std::optional(std::move(label)) : std::nullopt;
}

void Exchange::Publish(const Caller& caller, const PublishRequest& request) {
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
  const std::string& space = caller.space.name;
  const Tiers::Work work(store_);
  const std::optional<Label> label = LabelOf(caller, request);
  if (!label) return;
  store_.Put({space, Shelf::kPackages, request.package}, request.record, *label);
  for (const Link& link : request.links)
    store_.AddToList({space, Shelf::kLists, link.list}, {link.note, request.package}, *label);
  metrics_.CountPackagePublished();
}

}  // namespace archd::impl
