#include "client/shim/program_image.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>

#include "common/image/bytes.h"

namespace archd::shim {
namespace {

using namespace archd::impl;  // NOLINT(google-build-using-namespace)

// Like the driver, this trusts the headers.
std::string_view Measure(const char* start) {
  const std::string_view mark(start, strnlen(start, 4));
  if (IsFatbin(mark)) return {start, FatbinSize({start, 16})};
  if (mark != ELFMAG) return start;
  const auto elf = ReadAt<Elf64_Ehdr>({start, sizeof(Elf64_Ehdr)}, 0, "a cubin");
  return {start, std::max(elf.e_shoff + elf.e_shnum * sizeof(Elf64_Shdr),
                          elf.e_phoff + elf.e_phnum * sizeof(Elf64_Phdr))};
}

}  // namespace

std::optional<ProgramImage> ProgramImage::Read(const Load& load) {
  ProgramImage image;
  const auto* start = static_cast<const char*>(load.image);
  if (load.path != nullptr && FileStamp::Of(load.path)) {
    image.path_ = load.path;
    image.file_ = MapFile(Fd(open(load.path, O_RDONLY | O_CLOEXEC)), load.path);
    image.bytes_ = image.file_.bytes;
  } else if (start == nullptr) {
    return std::nullopt;
  } else if (strncmp(start, "\xb1\x43\x62\x46", 4) == 0) {
    const Wrapper& wrapper =
        image.wrapper_.emplace(ReadAt<Wrapper>({start, sizeof(Wrapper)}, 0, "a wrapper"));
    if (wrapper.version < 1 || wrapper.version > 2 || wrapper.data == nullptr) return std::nullopt;
    image.bytes_ = Measure(wrapper.data);
  } else {
    image.bytes_ = Measure(start);
  }
  std::optional<DeviceCode> code = ReadDeviceCode(image.bytes_);
  if (!code || code->fatbins.size() != 1) return std::nullopt;
  image.code_ = std::move(*code);
  if (!image.wrapper_ || image.wrapper_->version != 2) return image;
  for (const char* const* unit = image.wrapper_->units; unit != nullptr && *unit != nullptr;
       ++unit) {
    std::string_view bytes = Measure(*unit);
    image.code_.units.push_back(ConsumeFatbin(bytes));
  }
  return image;
}

std::string ProgramImage::Library() const {
  Dl_info place{};
  link_map* library = nullptr;
  if (dladdr1(bytes_.data(), &place, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0)
    return {};
  return library->l_name[0] != '\0' ? library->l_name : RealPath("/proc/self/exe");
}

std::string ProgramImage::Name() const {
  const std::string file = path_ != nullptr ? path_ : Library();
  return file.empty() ? Format("an image that {} loads", program_invocation_short_name) : file;
}

}  // namespace archd::shim
