// What a local cache last heard from its daemon. The file's mtime is when the daemon was last
// asked.
#pragma once

#include "common/base/codec.h"
#include "common/base/digest.h"

namespace archd::impl {

// Not thread-safe, but any number of processes may share the file. It never fails. If the cache is
// read-only, the file is kept in the user's runtime folder.
class EpochFile {
 public:
  // The file's content.
  struct State {
    uint64_t epoch = 0;
    uint64_t answered_ms = 0;
    bool away = false;
    Digest refused_token;

    static void Fields(auto& m, auto visit) {
      visit(Field{1, m.epoch}, Field{2, m.answered_ms}, Field{3, m.away},
            Field{4, m.refused_token});
    }
  };

  // Without a path, nothing is kept.
  EpochFile() = default;
  EpochFile(std::string path, std::string_view token);

  const std::string& path() const { return path_; }
  // It changes with each purge and each change of a toolkit. 0 if none is known.
  uint64_t epoch() const { return state_.epoch; }
  // When the daemon last gave it, as Unix time.
  uint64_t answered_ms() const { return state_.answered_ms; }
  // The daemon has not been asked for five minutes.
  bool due() const { return due_; }
  // It did not answer when it was last asked.
  bool away() const { return state_.away; }
  // It has refused this token, which therefore hears of no purge.
  bool refused() const { return !token_.empty() && state_.refused_token == token_; }

  void NoteAnswer(uint64_t epoch);
  void NoteAway();
  void NoteRefusal();

 private:
  void Load();
  void LoadIfNewer(const std::string& path);
  void Save();

  std::string path_;
  Digest token_;
  State state_;
  uint64_t asked_ms_ = 0;
  bool due_ = false;
};

}  // namespace archd::impl
