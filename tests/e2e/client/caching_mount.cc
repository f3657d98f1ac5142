#include "tests/e2e/client/caching_mount.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>

namespace archd::impl::test {
namespace {

constexpr uint64_t kCacheSeconds = 3600;

std::string BytesOf(const auto& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

fuse_attr AttributesOf(const struct stat& status) {
  return {.ino = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .mtime = static_cast<uint64_t>(status.st_mtim.tv_sec),
          .ctime = static_cast<uint64_t>(status.st_ctim.tv_sec),
          .mtimensec = static_cast<uint32_t>(status.st_mtim.tv_nsec),
          .ctimensec = static_cast<uint32_t>(status.st_ctim.tv_nsec),
          .mode = status.st_mode,
          .nlink = 1};
}

}  // namespace

CachingMount::CachingMount(std::string backing_folder, std::string mount_point)
    : mount_point_(std::move(mount_point)),
      paths_{std::move(backing_folder)},
      device_(open("/dev/fuse", O_RDWR | O_CLOEXEC)) {
  MakeFolders(mount_point_);
  const std::string options =
      Format("fd={},rootmode=40000,user_id={},group_id={}", device_.get(), getuid(), getgid());
  if (mount("archd-test", mount_point_.c_str(), "fuse", MS_RDONLY, options.c_str()) == 0)
    server_ = std::thread(&CachingMount::Serve, this);
}

CachingMount::~CachingMount() {
  if (!mounted()) return;
  umount2(mount_point_.c_str(), MNT_FORCE | MNT_DETACH);
  server_.join();
}

void CachingMount::Serve() {
  std::vector<char> request(1 << 20);
  while (read(device_.get(), request.data(), request.size()) > 0 || errno == EINTR) {
    const auto& in = *reinterpret_cast<const fuse_in_header*>(request.data());
    if (in.opcode == FUSE_FORGET || in.opcode == FUSE_BATCH_FORGET)
      continue;  // These get no reply.
    std::string reply;
    const int error = Answer(in.opcode, in.nodeid, request.data() + sizeof in, reply);
    const fuse_out_header out{static_cast<uint32_t>(sizeof out + reply.size()), -error, in.unique};
    WriteAll(device_.get(), BytesOf(out) + reply);
  }
}

int CachingMount::Answer(uint32_t operation, uint64_t node, const char* arguments,
                         std::string& reply) {
  struct stat status{};
  switch (operation) {
    case FUSE_INIT:
      reply =
          BytesOf(fuse_init_out{.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION});
      return 0;
    case FUSE_LOOKUP: {
      const std::string path = JoinPath(paths_.at(node - 1), arguments);
      if (stat(path.c_str(), &status) != 0) return errno;
      if (std::ranges::count(paths_, path) == 0) paths_.push_back(path);
      const uint64_t number = std::ranges::find(paths_, path) - paths_.begin() + 1;
      reply = BytesOf(fuse_entry_out{.nodeid = number,
                                     .entry_valid = kCacheSeconds,
                                     .attr_valid = kCacheSeconds,
                                     .attr = AttributesOf(status)});
      return 0;
    }
    case FUSE_GETATTR:
      if (stat(paths_.at(node - 1).c_str(), &status) != 0) return errno;
      reply = BytesOf(fuse_attr_out{.attr_valid = kCacheSeconds, .attr = AttributesOf(status)});
      return 0;
    case FUSE_OPEN:
    case FUSE_OPENDIR:
      reply = BytesOf(fuse_open_out{});
      return 0;
    case FUSE_READ: {
      const auto& range = *reinterpret_cast<const fuse_read_in*>(arguments);
      const std::string bytes = TryReadFile(paths_.at(node - 1)).value_or("");
      reply = bytes.substr(std::min<size_t>(range.offset, bytes.size()), range.size);
      return 0;
    }
    case FUSE_STATFS:
      reply = BytesOf(fuse_statfs_out{});
      return 0;
    default:
      return ENOSYS;
  }
}

}  // namespace archd::impl::test
