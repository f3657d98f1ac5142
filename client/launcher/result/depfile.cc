#include "client/launcher/result/depfile.h"

#include <unordered_set>

namespace archd::impl::launcher {

std::string ListDependencies(const NvccCall& call, const std::vector<Passage>& passages) {
  const std::string source = call.base.Rebase(call.source());
  std::unordered_set<std::string_view> seen = {source};
  std::string list;
  for (const Passage& passage : passages) {
    if (passage.enters && (call.arguments.lists_system_headers || !passage.is_system) &&
        seen.insert(passage.file).second)
      list.append(call.remapper.AbstractPath(passage.file)) += '\n';
  }
  return list;
}

std::string FormatDepfile(const NvccCall& call, std::string_view dependencies) {
  const std::string list = ReplaceAll(call.remapper.Concrete(dependencies), " ", "\\ ");
  const std::vector<std::string_view> headers = Split(list, "\n");
  std::string text = Format("{} : {}", call.arguments.DepfileTarget(),
                            ReplaceAll(call.base.Rebase(call.source()), " ", "\\ "));
  for (const std::string_view header : headers) text.append(" \\\n    ").append(header);
  text += '\n';
  if (call.arguments.phony_targets) {
    for (const std::string_view header : headers) text.append("\n").append(header).append(":\n");
  }
  return text;
}

}  // namespace archd::impl::launcher
