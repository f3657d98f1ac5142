#include "client/core/journal.h"

#include "client/core/page_log.h"
#include "common/base/codec.h"

namespace archd::impl {

JournalEntry JournalEntry::For(const Input& input) {
  const std::string& folder = input.roots()[0].folder;
  JournalEntry entry{
      .path = folder.empty() ? input.shown() : NormalPath(JoinPath(folder, input.action().name)),
      .action = input.action()};
  for (const Root& root : input.roots()) entry.folders.push_back(root.folder);
  return entry;
}

size_t AppendJournal(const std::string& cache_folder, const JournalPage& page) {
  if (cache_folder.empty() || page.entries.empty()) return 0;
  return AppendPage(cache_folder + "/journal", Encode(page));
}

std::vector<JournalPage> ReadJournal(const std::string& cache_folder) {
  std::vector<JournalPage> pages;
  for (const std::string& page : ReadPages(cache_folder + "/journal"))
    pages.push_back(Decode<JournalPage>(page));
  return pages;
}

}  // namespace archd::impl
