// Every stored record, against stored.proto and against the bytes that earlier releases wrote.
#include <set>

#include "client/core/epoch_file.h"
#include "client/core/journal.h"
#include "client/core/scan_memo.h"
#include "client/launcher/result/history.h"
#include "client/launcher/result/manifest.h"
#include "server/resolve/distributed_jobs.h"
#include "server/store/state_records.h"
#include "tests/unit/golden.h"

namespace archd::impl::test {
namespace {

// Members are given by name, and no two neighbours have one value, so a changed number shows.
class StoredRecords : public ::testing::Test {
 protected:
  template <class Record>
  void Check(const std::string& type, const Record& record) {
    const std::string bytes = Encode(record);
    EXPECT_EQ(Encode(Decode<Record>(bytes)), bytes) << type;
    const auto message = proto.Parse(type, bytes);
    std::ranges::copy(UnsetFields(*message), std::inserter(unset, unset.end()));
    checked.insert(message->GetDescriptor()->name());
    text += Format("{}\n  {}\n  {}\n", type, Hex(bytes), message->ShortDebugString());
  }

  static Digest Named(const std::string& name) {
    return Digest::FromBytes(Format("{:.<32}", name));
  }

  void CheckState();
  void CheckEntries();
  void CheckLauncher();
  void CheckMemos();

  ProtoFiles proto;
  std::set<std::string> checked;
  std::set<std::string> unset;
  std::string text;

  const Namespace name_space{.name = "name", .parent = "parent", .max_bytes = 3, .max_jobs = 4};
  const ToolkitPart part{.role = "role", .digest = Named("digest")};
  const FileSet files{
      .include_folders = 1,
      .files = {{.path = "path", .digest = Named("digest"), .identity = 3, .copy_of = 4}}};
  const Action action{.kind = Action::Kind::kAssemble,
                      .name = "name",
                      .main = Named("main"),
                      .file_set = 4,
                      .options = {"options"},
                      .expressions = {"expressions"},
                      .compiler = Compiler::kNvrtc,
                      .spec = {.target = {90},
                               .driver = {12, 2},
                               .toolkit = "toolkit",
                               .needs = {{80}},
                               .virtual_arch = {75},
                               .reads_ptx_of = {12, 6}},
                      .skip_hint = true,
                      .hit_only = true};
};

void StoredRecords::CheckState() {
  Check("stored.Certificate", StoredCertificate{.chain = "chain", .key = "key"});
  const StoredToken token{.hash = Named("hash"),
                          .info = {.name = "name",
                                   .role = Role::kPublish,
                                   .name_space = name_space,
                                   .created = 4,
                                   .expires = 5}};
  Check("stored.Token", token);
  Check("stored.TokenState",
        TokenState{.tokens = {token}, .namespaces = {name_space}, .revoked = {Named("revoked")}});
  Check("stored.NamespaceMarks", NamespaceMarks{{{.name_space = "namespace", .mark = 2}}});
  const AdminLogEntry entry{
      .name = "name", .number = 7, .kind = AdminLog::Kind::kOutdate, .body = "body"};
  Check("stored.AdminLogEntry", entry);
  Check("stored.AdminLogCopy", AdminLogCopy{{entry}});
  Check("PurgeRequest",
        PurgeRequest{
            .name_space = "namespace", .source = "source", .toolkit = "toolkit", .token = "token"});
  Check("stored.Outdate", Outdate{.name_space = "namespace", .key = "key"});
  Check("stored.AppliedPurges", AppliedPurges{{1, 2}});
  Check("stored.SweepProgress", SweepProgress{.swept = {1, 2}, .files = {"files"}});
}

void StoredRecords::CheckEntries() {
  const EntryMetadata metadata{.source = "source",
                               .toolkit = {12, 9},
                               .token = "token",
                               .keeps = {"keeps"},
                               .bytes = 5,
                               .last_use_ms = 6,
                               .purges = 7,
                               .publishers = {{.name_space = "namespace", .token = "token"}},
                               .known_purges = {9},
                               .known_below = 10,
                               .unshared = true};
  Check("stored.EntryMetadata", metadata);
  Check("FileSet", files);
  const KeptAction kept{.action = action, .file_set = Named("file_set")};
  Check("stored.KeptAction", kept);
  Check("stored.EmbeddedSource", EmbeddedSource{.name = "name", .action = action, .files = files});
  Check("stored.PointerList", PointerList{{{.note = "note", .package = Named("package")}}});
  Check("Result", Result{.source = Named("source"),
                         .image = "image",
                         .target = {90},
                         .compiler = Compiler::kNvcc,
                         .toolkit = {13, 5},
                         .oldest_driver = {13, 0},
                         .log = "log",
                         .kernels = {{.symbol = "symbol",
                                      .signature = "signature",
                                      .expressions = {"expressions"},
                                      .parameter_sizes = {4},
                                      .registers = 5,
                                      .shared_bytes = 6,
                                      .local_bytes = 7,
                                      .spill_bytes = 8,
                                      .launch_bound = 9,
                                      .required_block = {.x = 1, .y = 2, .z = 3},
                                      .cluster = {.x = 4, .y = 5, .z = 6},
                                      .parameter_kinds = "parameter_kinds"}},
                         .variables = {"variables"},
                         .absent = {{.head = "head", .tails = "tails"}},
                         .toolkit_parts = {part},
                         .why_not_nvrtc = "why_not_nvrtc"});
  Check("stored.OfferedJob", OfferedJob{.name_space = "namespace",
                                        .token = "token",
                                        .toolkit = Named("toolkit"),
                                        .target = {90},
                                        .frontend = {80},
                                        .kept = kept});
  Check("stored.FinishedJob",
        FinishedJob{.key = Named("key"),
                    .name_space = "namespace",
                    .metadata = metadata,
                    .outcome = {.action = 7,
                                .compiled = true,
                                .record = "record",
                                .failure = {.code = Code::kCompile,
                                            .message = "message",
                                            .log = "log",
                                            .missing_header = "missing_header"}}});
}

void StoredRecords::CheckLauncher() {
  using namespace launcher;  // NOLINT(google-build-using-namespace)
  Check("stored.Manifest",
        Manifest{.folders = {{.path = "path",
                              .sources = "sources",
                              .programs = "programs",
                              .folders = "folders",
                              .absent = "absent"}},
                 .pins = {.roots = {7}, .working_folder = true, .identity = true},
                 .dependencies = "dependencies",
                 .wrapper_calls = {.commands = {"commands"}, .variables = {"variables"}}});
  Check("stored.Package", Package{.outputs = "outputs",

                                  .millis = 3,
                                  .fingerprints = "fingerprints",
                                  .pinned = {"pinned"},
                                  .wrapped = Named("wrapped")});
  const Messages messages{.out = "out", .err = "err"};
  Check("ActionResult",
        ActionResult{.outputs = {{.name = "name", .digest = Named("digest"), .record = "record"}},
                     .messages = messages,
                     .millis = 3,
                     .by_daemon = true});
  Check("stored.Outputs", Outputs{.file = "file", .messages = messages, .notices = "notices"});
  Check("stored.History", History{{{.tag = "tag", .value = "value"}}});
}

void StoredRecords::CheckMemos() {
  Check("stored.ScanMemo",
        ScanMemo::Stored{
            {{.stamp = {.device = 1, .inode = 2, .size = 3, .mtime_ns = 4, .ctime_ns = 5},
              .facts = {.digest = Named("digest"),
                        .includes = {{.name = "name", .angled = true, .next = true},
                                     {.name = "only angled", .angled = true}},
                        .implicit_macros = 3}}}});
  Check("stored.ToolkitProbe", ToolkitProbe{.info = {.version = {13, 5},
                                                     .folder = "folder",
                                                     .found_by = "found_by",
                                                     .compilers = {"compilers"},
                                                     .architectures = {90},
                                                     .host_compiler = "host_compiler",
                                                     .problem = "problem",
                                                     .parts = {part}},
                                            .nvcc_macros = {"nvcc_macros"},
                                            .default_standard = "default_standard"});
  Check("stored.EpochState",
        EpochFile::State{
            .epoch = 7, .answered_ms = 2, .away = true, .refused_token = Named("refused_token")});
  Check("stored.JournalPage", JournalPage{.time = 1,
                                          .file_sets = {files},
                                          .entries = {{.path = "path",
                                                       .folders = {"folders"},
                                                       .action = action,
                                                       .origin = Origin::kCompiled,
                                                       .toolkit = {13, 5},
                                                       .toolkit_parts = {part},
                                                       .verdict = "verdict",
                                                       .reasons = {"reasons"}}}});
}

TEST_F(StoredRecords, AllAreInTheProtoFileAndKeepTheirBytes) {
  CheckState();
  CheckEntries();
  CheckLauncher();
  CheckMemos();
  EXPECT_THAT(unset, IsEmpty());
  const auto& file = *proto.pool().FindFileByName("archd/v1/stored.proto");
  for (int i = 0; i < file.message_type_count(); ++i)
    EXPECT_THAT(checked, ::testing::Contains(file.message_type(i)->name()));
  ExpectGolden("stored_records.txt", text,
               "A new field may be added to it. Any other change needs a migration.");
}

}  // namespace
}  // namespace archd::impl::test
