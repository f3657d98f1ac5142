// The folders that are somewhere else in another checkout or on another machine.
#pragma once

#include "common/base/files.h"

namespace archd::impl::launcher {

// Such a folder is a *root*. Keys, manifests and messages name a root by its number: that is the
// *abstract* form of a path. A result whose bytes depend on where a root is says so in its
// PathDependencies.
class PathRemapper {
 public:
  PathRemapper() = default;
  // Takes the outermost of the absolute `folders`. The system's own are the same everywhere.
  explicit PathRemapper(const Strings& folders);
  // A root that may lie in another, or be the same.
  void AddRealForm(std::string folder) { folders_.push_back(std::move(folder)); }

  const Strings& folders() const { return folders_; }

  std::string AbstractPath(std::string_view path) const;
  // Wherever in `text` a path starts with a root.
  std::string AbstractText(std::string_view text) const;
  // Throws kInvalid for a root that this call does not have.
  std::string Concrete(std::string_view text) const;

 private:
  Strings folders_;  // An empty one stands for nothing.
};

// Whether `folder`, or a path in it, is written anywhere in `text`.
bool Mentions(std::string_view text, std::string_view folder);
// With "<folder 2>" for each root.
std::string ShowAbstract(std::string_view text);

// ARCHD_BASE_DIR: compilers get the paths under it as relative ones.
class BaseFolder {
 public:
  BaseFolder() = default;
  // Paths under `spared` stay as they are. With no `base`, all do.
  BaseFolder(const std::string& base, std::string spared);

  // Relative to the working folder.
  std::string Rebase(std::string_view path) const;
  // Names a file alike in all checkouts, and apart from the others in its own.
  std::string Identify(const std::string& path) const;
  const std::string& real() const { return real_; }
  bool holds_working_folder() const { return !real_.empty() && IsWithin(working_, real_); }

 private:
  std::optional<std::string> RealForm(std::string_view path) const;

  std::string spelt_;
  std::string real_;
  std::string spared_;
  std::string working_;
};

}  // namespace archd::impl::launcher
