// Remembers what a scan found in each source, so that an unchanged one costs a stat and not a read.
#pragma once

#include <unordered_map>

#include "common/base/codec.h"
#include "common/base/files.h"
#include "common/model/implicit_macros.h"
#include "common/model/scan.h"

namespace archd::impl {

struct FileFacts {
  Digest digest;
  std::vector<Include> includes;
  MacroGroups implicit_macros = 0;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.digest}, Field{2, m.includes}, Field{3, m.implicit_macros});
  }
};

// Not thread-safe. Losing or damaging the memo's file costs time only.
class ScanMemo {
 public:
  struct Entry {
    FileStamp stamp;
    FileFacts facts;
    bool settled = false;  // When it was read.
    bool used = false;

    static void Fields(auto& m, auto visit) { visit(Field{1, m.stamp}, Field{2, m.facts}); }
  };
  struct Stored {
    std::vector<Entry> entries;

    static void Fields(auto& m, auto visit) { visit(Field{1, m.entries}); }
  };

  // An empty `storage` path keeps nothing between runs.
  explicit ScanMemo(std::string storage);

  // `stamp` must have been taken before this call; by FreshStatus, if an edit on another host is
  // to be seen at once. The reference lasts as long as the memo.
  const FileFacts& Get(const std::string& path, const FileStamp& stamp);
  // Writes the memo if it learnt anything; returns the bytes written.
  size_t Save();

 private:
  struct StampHash {
    size_t operator()(const FileStamp& stamp) const { return stamp.inode ^ stamp.ctime_ns; }
  };

  std::string storage_;

  // By stamp alone, so that every path to a file shares one entry.
  std::unordered_map<FileStamp, Entry, StampHash> entries_;
  bool changed_ = false;
};

}  // namespace archd::impl
