// Goes through what a path holds or links to. It runs nothing, not even the dynamic loader.
#pragma once

#include <set>

#include "client/doctor/code.h"
#include "common/base/files.h"

namespace archd::impl {

class Walker {
 public:
  // `name` reads "libx.a(a.o)" for a member of `file`. `code` is valid during the call.
  using Visit =
      std::function<void(const std::string& name, const std::string& file, const DeviceCode& code)>;

  explicit Walker(Visit visit) : visit_(std::move(visit)) {}

  // Visits each file once, however many paths lead to it. A bare name may be on PATH.
  void Walk(const std::string& path);

  const Strings& errors() const { return errors_; }
  const std::set<std::string>& missing_libraries() const { return missing_; }

 private:
  struct Place {
    std::string name;
    std::string path;    // Empty inside a container.
    bool named = false;  // By the user, so that a foreign file is an error.
    Strings inherited_path;
  };

  void WalkPath(const Place& place);
  void WalkFile(const Place& place, const Fd& file);
  void WalkBytes(const Place& place, const std::string& file, std::string_view bytes);
  void FollowLibraries(const Place& place, const DeviceCode& code);
  void Guard(const std::string& name, const std::function<void()>& work);

  Visit visit_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  std::set<std::string> resolved_;
  std::set<std::string> missing_;
  Strings errors_;
};

}  // namespace archd::impl
