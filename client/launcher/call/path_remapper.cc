#include "client/launcher/call/path_remapper.h"

#include <algorithm>
#include <functional>

namespace archd::impl::launcher {
namespace {

constexpr char kOpen = '\x01';
constexpr char kClose = '\x02';

std::string Mark(size_t number) { return Format("{}{}{}", kOpen, number, kClose); }

bool IsNameChar(char c) {
  return IsIdentifierChar(c) || c == '.' || c == '-' || c == '+' || (c & 0x80) != 0;
}

bool StartsPath(std::string_view text, size_t at) {
  if (at == 0 || (!IsNameChar(text[at - 1]) && text[at - 1] != '/')) return true;
  const size_t before = text.substr(0, at - 1).find_last_not_of("0123456789;");
  return before != std::string_view::npos && text.substr(0, before + 1).ends_with("\x1b[");
}

bool EndsName(std::string_view text, size_t at) {
  return at == text.size() || !IsNameChar(text[at]);
}

bool IsFixed(std::string_view folder) {
  return folder.empty() || folder[0] != '/' || folder == "/usr" || folder == "/usr/local" ||
         folder == "/usr/include" || folder == "/usr/local/include";
}

std::string Replace(std::string_view text, const std::function<std::string(size_t)>& spell) {
  // A mark with no number is that character itself.
  return ExpandFolders(text, {&kOpen, 1}, {&kClose, 1}, [&](std::optional<uint64_t> number) {
    return number ? spell(*number) : std::string(1, kOpen);
  });
}

}  // namespace

PathRemapper::PathRemapper(const Strings& folders) {
  for (std::string_view folder : folders) {
    while (folder.ends_with('/')) folder.remove_suffix(1);
    if (IsFixed(folder) ||
        std::ranges::any_of(folders_, [&](const auto& old) { return IsWithin(folder, old); }))
      continue;
    std::erase_if(folders_, [&](const std::string& old) { return IsWithin(old, folder); });
    folders_.emplace_back(folder);
  }
}

std::string PathRemapper::AbstractPath(std::string_view path) const {
  size_t best = 0;
  size_t length = 0;
  for (size_t number = 0; number < folders_.size(); ++number) {
    if (folders_[number].size() > length && IsWithin(path, folders_[number]))
      length = folders_[best = number].size();
  }
  return (length == 0 ? "" : Mark(best)).append(path.substr(length));
}

std::string PathRemapper::AbstractText(std::string_view text) const {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    size_t length = 0;
    if (text[at] == '/' && StartsPath(text, at)) {
      for (const std::string& folder : folders_) {
        if (text.substr(at).starts_with(folder) && EndsName(text, at + folder.size()))
          length = std::max(length, folder.size());
      }
    }
    if (length != 0) {
      result += AbstractPath(text.substr(at, length));
      at += length - 1;
    } else {
      result += text[at];
      if (text[at] == kOpen) result += kClose;
    }
  }
  return result;
}

std::string PathRemapper::Concrete(std::string_view text) const {
  return Replace(text, [&](size_t number) {
    if (number >= folders_.size()) Fail(Code::kInvalid, "a result names a folder that is unknown");
    return folders_[number];
  });
}

bool Mentions(std::string_view text, std::string_view folder) {
  while (!folder.empty() && !text.empty()) {
    const void* found = memmem(text.data(), text.size(), folder.data(), folder.size());
    if (found == nullptr) break;
    const size_t at = static_cast<const char*>(found) - text.data();
    if (EndsName(text, at + folder.size())) return true;
    text.remove_prefix(at + 1);
  }
  return false;
}

std::string ShowAbstract(std::string_view text) {
  return Replace(text, [](size_t number) { return Format("<folder {}>", number + 1); });
}

BaseFolder::BaseFolder(const std::string& base, std::string spared) : spared_(std::move(spared)) {
  if (base.empty()) return;
  spelt_ = NormalPath(base);
  real_ = RealPath(base);
  working_ = RealPath(".");
}

std::optional<std::string> BaseFolder::RealForm(std::string_view path) const {
  if (real_.empty() || working_.empty()) return {};
  if (IsWithin(path, real_)) return std::string(path);
  if (IsWithin(path, spelt_)) return real_ + std::string(path.substr(spelt_.size()));
  return {};
}

std::string BaseFolder::Rebase(std::string_view path) const {
  const auto real = RealForm(path);
  if (!real || (!IsFixed(spared_) && IsWithin(path, spared_))) return std::string(path);
  // The working folder has no links in its name, so each ".." goes where it seems to.
  std::string relative;
  std::string_view common = working_;
  for (; !IsWithin(*real, common); common = FolderOf(common)) relative += "../";
  std::string_view rest = std::string_view(*real).substr(common.size());
  while (Consume(rest, "/")) {
  }
  relative += rest;
  if (rest.empty() && !relative.empty()) relative.pop_back();
  return relative.empty() ? "." : relative.starts_with('-') ? "./" + relative : relative;
}

std::string BaseFolder::Identify(const std::string& path) const {
  const std::string absolute = FullPath(path);
  const auto real = RealForm(absolute);
  return real ? real->substr(std::min(real->size(), real_.size() + (real_ == "/" ? 0 : 1)))
              : absolute;
}

}  // namespace archd::impl::launcher
