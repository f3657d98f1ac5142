#include "client/launcher/result/preprocessed.h"

#include "client/launcher/call/uncached.h"

namespace archd::impl::launcher {

std::vector<Passage> ReadPassages(std::string_view preprocessed) {
  std::vector<Passage> passages(1);
  size_t start = 0;
  for (size_t at = 0; (at = preprocessed.find('#', at)) != std::string_view::npos; ++at) {
    if (at != 0 && preprocessed[at - 1] != '\n') continue;
    const size_t end = std::min(preprocessed.find('\n', at), preprocessed.size());
    std::string_view line = preprocessed.substr(at, end - at);
    if (!Consume(line, "# ") || ConsumeWhile(line, IsDigit).empty() || !Consume(line, " \""))
      continue;
    const size_t quote = line.rfind('"');
    if (quote == std::string_view::npos) continue;
    const std::string_view file = line.substr(0, quote);
    if (file.contains("\\")) throw Uncached(Reason::kEscapedFileName, file);
    passages.back().text = preprocessed.substr(start, at - start);
    const std::string_view flags = line.substr(quote);
    passages.push_back({file, flags.contains('1') && !file.starts_with('<'), flags.contains('3')});
    start = end;
    at = end - 1;
  }
  passages.back().text = preprocessed.substr(start);
  return passages;
}

}  // namespace archd::impl::launcher
