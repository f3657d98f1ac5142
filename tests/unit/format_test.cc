// Keys, records and messages: what is stored and sent.
#include <random>
#include <set>

#include "common/model/keys.h"
#include "common/model/protocol.h"
#include "common/model/record.h"
#include "tests/unit/golden.h"

namespace archd::impl::test {
namespace {

// Gives every member of a message a random value other than its default.
struct Filler {
  template <class T>
  void operator()(T& value) {
    if constexpr (codec::Message<T>) {
      T::Fields(value, [this](auto... field) { ((*this)(field.value), ...); });
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      value = static_cast<T>(1);
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(random() | 1);
    } else if constexpr (std::is_same_v<T, Target>) {
      value = {static_cast<uint32_t>(50 + random() % 70)};
    } else if constexpr (std::is_same_v<T, CudaVersion>) {
      value = {12, static_cast<uint32_t>(random() % 10)};
    } else if constexpr (std::is_same_v<T, Digest>) {
      value = Digest::Of(std::to_string(random()));
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = std::to_string(random());
    } else {
      value.resize(1 + random() % 3);
      for (auto& element : value) (*this)(element);
    }
  }

  std::mt19937_64 random;
};

template <class Ours>
void ExpectSameOnTheWire(ProtoFiles& proto, const std::string& type) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Ours ours;
    Filler{std::mt19937_64(seed)}(ours);
    const std::string bytes = Encode(ours);
    EXPECT_EQ(Encode(Decode<Ours>(bytes)), bytes);
    EXPECT_THAT(UnsetFields(*proto.Parse(type, bytes)), IsEmpty());
  }
}

TEST(Codec, AgreesWithTheProtoFile) {
  ProtoFiles proto;
#define ARCHD_CHECK(name) ExpectSameOnTheWire<name>(proto, #name)
  ARCHD_CHECK(ResolveRequest), ARCHD_CHECK(ResolveReply), ARCHD_CHECK(Result);
  ARCHD_CHECK(PutBlobsRequest), ARCHD_CHECK(Description), ARCHD_CHECK(CreateTokenRequest);
  ARCHD_CHECK(Credentials), ARCHD_CHECK(TokenList), ARCHD_CHECK(RevokeTokenRequest);
  ARCHD_CHECK(PurgeRequest), ARCHD_CHECK(PurgeReply), ARCHD_CHECK(WarmRequest);
  ARCHD_CHECK(WarmReply), ARCHD_CHECK(LookupRequest), ARCHD_CHECK(LookupReply);
  ARCHD_CHECK(PublishRequest);
#undef ARCHD_CHECK
}

TEST(Codec, RefusesListsThatWouldFillMemory) {
  std::string empty_actions;
  for (int i = 0; i < 1'000'000; ++i) empty_actions += std::string("\x12\0", 2);
  EXPECT_THAT(ErrorOf([&] { Decode<ResolveRequest>(empty_actions); }),
              HasSubstr("more list entries"));
  EXPECT_THAT(ErrorOf([] { Decode<ResolveRequest>("\x12\x7f"); }), HasSubstr("malformed"));
}

TEST(Record, NoticesEveryFlippedBitEveryCutAndAnotherKey) {
  const Digest key = Digest::Of("key");
  for (const Packing packing : {Packing::kPlain, Packing::kZstd}) {
    const std::string record = SealRecord(key, 42, std::string(100, 'x'), packing);
    ASSERT_TRUE(Record::Open(record, key));
    EXPECT_EQ(BodyOf(record), std::string(100, 'x'));
    EXPECT_EQ(StampOf(record), 42);
    EXPECT_FALSE(Record::Open(record, Digest::Of("other")));
    for (size_t bit = 0; bit < record.size() * 8; ++bit) {
      std::string damaged = record;
      damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << (bit % 8)));
      EXPECT_FALSE(Record::Open(damaged)) << bit;
      EXPECT_FALSE(Record::Open(std::string_view(record).substr(0, bit / 8))) << bit;
    }
  }
}

// Stores outlive releases, so a change to these bytes needs a migration.
TEST(Record, FormatAndKeysAreFixed) {
  const FileSet files{1, {{"1/a.h", Digest::Of("a")}}};
  const Action action{.name = "k.cu",
                      .main = Digest::Of("k"),
                      .options = {"--define-macro=N=4"},
                      .spec = {Target{90}}};
  const Digest source = SourceDigest(action, FileSetDigest(files));
  EXPECT_EQ(Hex(Digest::Of("abc").bytes()),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(RequestKey(source, action.spec).Short(), "42830cb100aed64e");
  EXPECT_EQ(VariantKey("default", source, {Target{90}, Target{90}}, {}).Short(),
            "bcab82dcb9b197c6");
  EXPECT_EQ(Hex(SealRecord({}, 7, "body", Packing::kPlain)),
            "6172636401000000525ab2586f290310" + std::string(64, '0') + "0700000000000000626f6479");
}

TEST(Keys, DifferentRequestsNeverShareOne) {
  // Short pieces from a tiny alphabet, so that fields run into each other if they can.
  std::minstd_rand random(1);
  const auto text = [&] { return Strings{"", "a", "b", "ab", "option"}[random() % 5]; };
  const auto list = [&] {
    Strings items(random() % 3);
    std::generate(items.begin(), items.end(), text);
    return items;
  };
  std::map<Digest, std::string> seen;
  for (int i = 0; i < 50'000; ++i) {
    FileSet files{static_cast<uint32_t>(random() % 2)};
    for (const std::string& path : list())
      files.files.push_back({"0/" + path, Digest::Of(text()), static_cast<uint32_t>(random() % 2)});
    const Action action{
        .name = text(),
        .options = list(),
        .expressions = list(),
        .compiler = static_cast<Compiler>(random() % 2),
        .spec = {.target = {90, static_cast<Target::Suffix>(random() % 3)}, .toolkit = text()}};
    const std::string identity = Encode(ResolveRequest{{files}, {action}});
    ASSERT_EQ(seen.try_emplace(RequestKey(SourceDigest(action, FileSetDigest(files)), action.spec),
                               identity)
                  .first->second,
              identity);
  }
  EXPECT_GT(seen.size(), 40'000);
}

TEST(Keys, HoldTheNamespaceAndNotTheDriver) {
  EXPECT_EQ(RequestKey({}, {Target{90}, {12, 2}}), RequestKey({}, {Target{90}, {12, 8}}));
  EXPECT_NE(VariantKey("a", {}, {}, {}), VariantKey("b", {}, {}, {}));
}

}  // namespace
}  // namespace archd::impl::test
