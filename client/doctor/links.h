// Which relocatable units of a file went into which of its device links. A program lists them only
// while it runs, so this goes by their symbols.
#pragma once

#include <map>

#include "client/doctor/code.h"

namespace archd::impl {

// Unpacks nothing until it is asked. `code` must outlive it, and hold the fatbins asked about.
class Links {
 public:
  explicit Links(const DeviceCode& code) : code_(code) {}

  // Whether the fatbin has a kernel of some unit.
  bool IsLink(const Fatbin& fatbin) { return Groups().contains(&fatbin); }
  // All of the file's, unless it has several links.
  const std::vector<Fatbin>& UnitsOf(const Fatbin& fatbin);

 private:
  using Grouping = std::map<const Fatbin*, std::vector<Fatbin>>;
  const Grouping& Groups();

  const DeviceCode& code_;
  std::optional<Grouping> groups_;
};

}  // namespace archd::impl
