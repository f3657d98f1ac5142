#include "client/core/bundle.h"

#include <fcntl.h>

#include <numeric>

#include "common/base/files.h"
#include "common/image/bytes.h"
#include "common/model/record.h"

namespace archd::impl {
namespace {

constexpr std::string_view kMagic = "archdbnd";
constexpr uint32_t kVersion = 1;

struct Header {
  std::array<char, kMagic.size()> magic;
  uint32_t version;
  uint32_t count;
  uint64_t size;
};
struct IndexEntry {
  Digest key;
  uint64_t offset;
  uint64_t size;
};

Digest SourceKey(std::string_view name) {
  return KeyBuilder("bundled source").Add("name", name).Finish();
}
Digest NamesKey() { return KeyBuilder("bundled sources").Finish(); }

void AppendBytes(std::string& to, const auto& value) {
  to.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

std::shared_ptr<const Bundle> Bundle::Open(const std::string& path) {
  const std::string name = "the bundle " + path;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) FailErrno(Code::kInvalid, "cannot read {}", name);
  const Mapping mapping = MapFile(file, name);
  return std::make_shared<const Bundle>(name, mapping.bytes, mapping.owner);
}

std::shared_ptr<const Bundle> Bundle::At(const void* start) {
  const char* bytes = static_cast<const char*>(start);
  const bool marked = strncmp(bytes, kMagic.data(), kMagic.size()) == 0;
  const uint64_t size = marked ? ReadAt<Header>({bytes, sizeof(Header)}, 0, "a bundle").size : 0;
  return std::make_shared<const Bundle>("the embedded bundle", std::string_view(bytes, size));
}

Bundle::Bundle(std::string name, std::string_view bytes, std::shared_ptr<const void> owner)
    : name_(std::move(name)), bytes_(bytes), owner_(std::move(owner)) {
  if (!bytes.starts_with(kMagic) || bytes.size() < sizeof(Header))
    Fail(Code::kInvalid, "{} was not written by `archctl bundle`", name_);
  const auto header = ReadAt<Header>(bytes, 0, "a bundle");
  if (header.version != kVersion)
    Fail(Code::kInvalid, "{} has format {}; it needs a newer archd", name_, header.version);
  count_ = header.count;
  if (header.size != bytes.size() || sizeof header + count_ * sizeof(IndexEntry) > bytes.size())
    Fail(Code::kInvalid, "{} is damaged: it has {} bytes, not {}", name_, bytes.size(),
         header.size);
}

std::optional<std::string> Bundle::Get(const Digest& key) const {
  const auto entry_at = [&](uint32_t number) {
    return ReadAt<IndexEntry>(bytes_, sizeof(Header) + number * sizeof(IndexEntry), "a bundle");
  };
  uint32_t number = 0;
  for (uint32_t end = count_; number < end;) {
    const uint32_t middle = std::midpoint(number, end);
    entry_at(middle).key.bytes() < key.bytes() ? number = middle + 1 : end = middle;
  }
  if (number == count_ || entry_at(number).key != key) return {};
  const IndexEntry entry = entry_at(number);
  const std::string_view record =
      bytes_.substr(std::min<uint64_t>(entry.offset, bytes_.size()), entry.size);
  std::optional<std::string> body = Unseal(record, key);
  if (!body) Fail(Code::kInvalid, "{} is damaged: a record fails its checksum", name_);
  return body;
}

EmbeddedSource Bundle::Source(const std::string& name) const {
  if (const auto body = Get(SourceKey(NormalPath(name)))) return Decode<EmbeddedSource>(*body);
  Fail(Code::kNotFound, "{} has no source {}; it has {}", name_, name,
       Get(NamesKey()).value_or("none"));
}

void BundleWriter::Add(const Digest& key, std::string_view body) {
  if (!records_.contains(key)) records_[key] = SealRecord(key, 0, body, Packing::kZstd);
}

void BundleWriter::AddSource(const EmbeddedSource& source) {
  sources_.push_back(NormalPath(source.name));
  Add(SourceKey(sources_.back()), Encode(source));
}

std::string BundleWriter::Finish() {
  if (!sources_.empty()) Add(NamesKey(), JoinSome(sources_, 50));
  std::vector<IndexEntry> index;
  std::string records;
  const uint64_t start = sizeof(Header) + records_.size() * sizeof(IndexEntry);
  for (const auto& [key, record] : records_) {
    index.push_back({key, start + records.size(), record.size()});
    records += record;
  }
  // Digests compare as signed characters, and the file is in the order of bytes.
  std::sort(index.begin(), index.end(),
            [](const auto& a, const auto& b) { return a.key.bytes() < b.key.bytes(); });
  Header header{{}, kVersion, static_cast<uint32_t>(index.size()), start + records.size()};
  kMagic.copy(header.magic.data(), kMagic.size());
  std::string bytes;
  AppendBytes(bytes, header);
  for (const IndexEntry& entry : index) AppendBytes(bytes, entry);
  return bytes + records;
}

}  // namespace archd::impl
