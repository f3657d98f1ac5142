// The client's files as one batch sees them: each is looked at once.
#pragma once

#include "client/core/scan_memo.h"
#include "common/base/fresh_status.h"

namespace archd::impl {

// Text as the compilers want it: no byte-order mark, and LF line ends, so that a file gives the
// same key however it was saved. Throws kInvalid for UTF-16, naming `name`.
std::string NormalizeSource(std::string text, std::string_view name);
// Throws kInvalid or kLimit.
std::string ReadSource(const std::string& path);
FileFacts FactsOf(std::string_view text);

class Disk {
 public:
  // Memos are kept in `memo_folder`, unless that is empty.
  explicit Disk(std::string memo_folder);

  struct Node {
    bool is_file = false;
    bool is_folder = false;
    FileStamp stamp;

    bool SameAs(const Node& other) const {
      return stamp.device == other.stamp.device && stamp.inode == other.stamp.inode;
    }
  };
  // `path` is absolute.
  const Node& Look(const std::string& path);
  // Of a file found under `root`. Each root has its own memo, so that CUTLASS's is shared by all
  // projects and read by none that do not use it.
  const FileFacts& Facts(const std::string& root, const std::string& path);

  // From the working folder of the moment when this was made.
  std::string Absolute(std::string_view path) const;
  // Returns the bytes written.
  size_t SaveMemos();

 private:
  std::optional<struct stat> StatusOf(const std::string& path);

  FreshStatus status_;
  std::string memo_folder_;
  std::string working_folder_;
  std::unordered_map<std::string, Node> nodes_;
  std::unordered_map<std::string, ScanMemo> memos_;
};

}  // namespace archd::impl
