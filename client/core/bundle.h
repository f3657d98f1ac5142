// A read-only file of results, and perhaps of the sources that they were made from.
//
//   offset  size    field (little-endian)
//        0     8    "archdbnd"
//        8     4    format version, 1
//       12     4    N, the number of records
//       16     8    the size of the whole file
//       24    48 N  for each record, sorted by key: the key, its offset and its size
//                   the records (record.h)
#pragma once

#include <map>

#include "common/model/action.h"

namespace archd::impl {

// A source as it was when it was bundled. Its files are records under their digests.
struct EmbeddedSource {
  std::string name;
  Action action;
  FileSet files;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.name}, Field{2, m.action}, Field{3, m.files});
  }
};

// Thread-safe. Everything throws kInvalid for a bundle that is damaged or of a newer format.
class Bundle {
 public:
  static std::shared_ptr<const Bundle> Open(const std::string& path);
  // Of one that is linked into the program.
  static std::shared_ptr<const Bundle> At(const void* start);
  // `owner` keeps the bytes alive.
  Bundle(std::string name, std::string_view bytes, std::shared_ptr<const void> owner = {});

  // The body of a record.
  std::optional<std::string> Get(const Digest& key) const;
  // Throws kNotFound, and lists what there is.
  EmbeddedSource Source(const std::string& name) const;

 private:
  std::string name_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  uint32_t count_;
};

class BundleWriter {
 public:
  void Add(const Digest& key, std::string_view body);
  // Its files must be added too.
  void AddSource(const EmbeddedSource& source);
  std::string Finish();

 private:
  std::map<Digest, std::string> records_;
  Strings sources_;
};

}  // namespace archd::impl
