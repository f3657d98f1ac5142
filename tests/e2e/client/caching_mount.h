// A stand-in for NFS: a FUSE mount whose stat stays as it was for an hour, while open and read give
// what the folder behind it holds now. Writing to that folder is an edit on another host.
#pragma once

#include <thread>

#include "common/base/files.h"

namespace archd::impl::test {

// Read-only, and without subfolders.
class CachingMount {
 public:
  CachingMount(std::string backing_folder, std::string mount_point);
  CachingMount(const CachingMount&) = delete;
  ~CachingMount();

  // False without the right to mount.
  bool mounted() const { return server_.joinable(); }

 private:
  void Serve();
  // Sets `reply`, and returns 0 or an errno.
  int Answer(uint32_t operation, uint64_t node, const char* arguments, std::string& reply);

  const std::string mount_point_;
  Strings paths_;  // By node number, from 1.
  Fd device_;
  std::thread server_;
};

}  // namespace archd::impl::test
