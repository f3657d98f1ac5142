#include "server/resolve/exchange.h"

#include "common/model/limits.h"
#include "common/model/record.h"

namespace archd::impl {

void Exchange::Lookup(const Caller& caller, const LookupRequest& request, uint64_t epoch,
                      const Sink<LookupReply>& sink) {
  constexpr size_t kPieceBytes = 256 << 10;  // So that a slow line is not taken for a dead one.
  Strings spaces = {caller.space.name};
  if (!caller.space.parent.empty()) spaces.push_back(caller.space.parent);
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
  caller.RequireRoom(request.record.size());
  const std::string& space = caller.space.name;
  const Label label{request.source, request.toolkit, caller.name};
  store_.Put({space, Shelf::kPackages, request.package}, request.record, label);
  for (const Link& link : request.links)
    store_.AddToList({space, Shelf::kLists, link.list}, {link.note, request.package}, label);
  metrics_.CountPackagePublished();
}

}  // namespace archd::impl
