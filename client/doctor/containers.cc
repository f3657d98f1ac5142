#include "client/doctor/containers.h"

#include <minizip/unzip.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "common/base/locations.h"
#include "common/image/bytes.h"

namespace archd::impl {
namespace {

constexpr uint64_t kMaxMemberBytes = 8ULL << 30;

Fd TemporaryFile() {
  std::string path = TemporaryFolder() + "/doctor-XXXXXX";
  Fd file(mkstemp(path.data()));
  if (!file) FailErrno(Code::kInvalid, "cannot create {}", path);
  unlink(path.c_str());
  return file;
}

}  // namespace

std::vector<ArchiveMember> ReadArchive(std::string_view bytes) {
  constexpr size_t kHeaderBytes = 60;
  const bool thin = bytes.starts_with("!<thin>");
  std::vector<ArchiveMember> members;
  std::string_view long_names;
  for (uint64_t at = 8; at < bytes.size(); at += at % 2) {
    const std::string_view header = Slice(bytes, at, kHeaderBytes, "a member's header");
    std::string_view name = Trim(header.substr(0, 16));
    const auto size = ParseNumber(Trim(header.substr(48, 10)));
    if (!size || !header.ends_with("`\n"))
      Fail(Code::kInvalid, "damaged: a member's header is not one");
    at += kHeaderBytes;
    const bool is_table = name == "/" || name == "//" || name == "/SYM64/";
    std::optional<std::string_view> content;
    if (!thin || is_table) at += content.emplace(Slice(bytes, at, *size, "a member")).size();
    if (name == "//") long_names = *content;
    if (is_table) continue;
    if (Consume(name, "/")) {
      name = long_names.substr(std::min<uint64_t>(ParseNumber(name).value_or(0), long_names.size()),
                               4096);
      name = name.substr(0, name.find('\n'));
    }
    if (name.ends_with('/')) name.remove_suffix(1);
    members.push_back({std::string(name), content});
  }
  return members;
}

void ForEachZipMember(const std::string& path, const std::function<bool(std::string_view)>& wanted,
                      const std::function<void(const std::string&, const Fd&)>& visit) {
  const std::unique_ptr<void, int (*)(void*)> zip(unzOpen64(path.c_str()), unzClose);
  if (!zip) Fail(Code::kInvalid, "truncated or damaged: the zip file has no index");
  std::string buffer(1 << 20, '\0');
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 info{};
    std::array<char, 4096> name{};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(zip.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr,
                                0) != UNZ_OK ||
        unzOpenCurrentFile(zip.get()) != UNZ_OK) {
      Fail(Code::kInvalid, "damaged: the zip file's member '{}' does not open", name.data());
    }
    int size = unzReadCurrentFile(zip.get(), buffer.data(), 8192);
    if (size >= 0 && !wanted({buffer.data(), static_cast<size_t>(size)})) continue;
    if (info.uncompressed_size > kMaxMemberBytes) {
      Fail(Code::kLimit, "the member '{}' has {}; the limit is {}", name.data(),
           FormatSize(info.uncompressed_size), FormatSize(kMaxMemberBytes));
    }
    const Fd file = TemporaryFile();
    for (; size > 0; size = unzReadCurrentFile(zip.get(), buffer.data(), buffer.size())) {
      if (!WriteAll(file.get(), {buffer.data(), static_cast<size_t>(size)}))
        FailErrno(Code::kInvalid, "cannot unpack '{}' to {}", name.data(), TemporaryFolder());
    }
    if (size < 0 || unzCloseCurrentFile(zip.get()) != UNZ_OK)
      Fail(Code::kInvalid, "damaged: the member '{}' does not unpack", name.data());
    visit(name.data(), file);
  }
}

}  // namespace archd::impl
