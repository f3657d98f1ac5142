// What a daemon must not lose: the bodies of the files in its store's state/, and in the bucket's.
// proto/archd/v1/stored.proto specifies them.
#pragma once

#include "common/model/protocol.h"

namespace archd::impl {

struct StoredCertificate {
  std::string chain;
  std::string key;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.chain}, Field{2, m.key}); }
};

struct StoredToken {
  Digest hash;
  TokenInfo info;  // Of its namespace, only the name.

  static void Fields(auto& m, auto visit) { visit(Field{1, m.hash}, Field{2, m.info}); }
};

// All tokens and namespaces; or, in the admin log, a change to them.
struct TokenState {
  std::vector<StoredToken> tokens;
  std::vector<Namespace> namespaces;
  std::vector<Digest> revoked;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.tokens}, Field{2, m.namespaces}, Field{3, m.revoked});
  }
};

// A number that changes whenever the namespace's epoch must.
struct NamespaceMark {
  std::string name_space;
  uint64_t mark = 0;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.name_space}, Field{2, m.mark}); }
};

struct NamespaceMarks {
  std::vector<NamespaceMark> marks;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.marks}); }
};

struct AdminLogEntry {
  enum class Kind : uint32_t { kTokens, kPurge, kOutdate };

  std::string name;
  uint64_t number = 0;  // Above those of all entries that its writer could see.
  Kind kind = Kind::kTokens;
  std::string body;  // A TokenState, a PurgeRequest or an Outdate.

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.name}, Field{2, m.number}, Field{3, m.kind}, Field{4, m.body});
  }
};

// A replica's own copy of the log.
struct AdminLogCopy {
  std::vector<AdminLogEntry> entries;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.entries}); }
};

// Moves a namespace's epoch, and may purge one entry.
struct Outdate {
  std::string name_space;
  std::string key;  // A store key's bytes, or empty.

  static void Fields(auto& m, auto visit) { visit(Field{1, m.name_space}, Field{2, m.key}); }
};

// The purges that a replica has applied to its own store.
struct AppliedPurges {
  std::vector<uint64_t> ids;

  static void Fields(auto& m, auto visit) { visit(Field{1, m.ids}); }
};

struct SweepProgress {
  std::vector<uint64_t> swept;  // The ids of the purges whose objects are gone from the bucket.
  Strings files;                // The store keys of files that are still to be deleted there.

  static void Fields(auto& m, auto visit) { visit(Field{1, m.swept}, Field{2, m.files}); }
};

}  // namespace archd::impl
