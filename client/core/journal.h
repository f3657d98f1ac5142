// A log of the local cache's misses, from which `archctl explain` works.
#pragma once

#include "client/core/input.h"

namespace archd::impl {

struct JournalEntry {
  std::string path;  // Of the main file, absolute; or the name of a source in memory.
  Strings folders;   // By root; empty for one in memory.
  Action action;
  Origin origin = Origin::kLocal;
  CudaVersion toolkit;
  std::vector<ToolkitPart> toolkit_parts;
  // The launcher knows why it missed, and has these in place of all but the path.
  std::string verdict;
  Strings reasons;

  static JournalEntry For(const Input& input);
  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.path}, Field{2, m.folders}, Field{3, m.action}, Field{4, m.origin},
          Field{5, m.toolkit}, Field{6, m.toolkit_parts}, Field{7, m.verdict}, Field{8, m.reasons});
  }
};

// The misses of one batch. It is written in one piece, so a miss costs no system call of its own.
struct JournalPage {
  uint64_t time = 0;
  std::vector<FileSet> file_sets;
  std::vector<JournalEntry> entries;

  static void Fields(auto& m, auto visit) {
    visit(Field{1, m.time}, Field{2, m.file_sets}, Field{3, m.entries});
  }
};

size_t AppendJournal(const std::string& cache_folder, const JournalPage& page);
std::vector<JournalPage> ReadJournal(const std::string& cache_folder);

// Numbers the distinct file sets of a message as they are met.
class FileSetTable {
 public:
  explicit FileSetTable(std::vector<FileSet>& sets) : sets_(sets) {}

  uint32_t IndexOf(const Headers& headers) {
    const auto [entry, is_new] = indices_.try_emplace(headers.digest, sets_.size());
    if (is_new) sets_.push_back(headers.set);
    return entry->second;
  }

 private:
  std::vector<FileSet>& sets_;
  std::unordered_map<Digest, uint32_t> indices_;
};

}  // namespace archd::impl
