#include "common/model/keys.h"

namespace archd::impl {

Digest FileSetDigest(const FileSet& set, std::vector<KeyField>* trace) {
  KeyBuilder key("files", trace);
  key.Add("include folders", set.include_folders);
  uint32_t distinct = 0;
  for (const File& file : set.files) {
    key.Add(file.path, file.digest);
    // Clients number files in order, so only a second path to a file needs a word.
    if (file.identity == distinct) {
      ++distinct;
    } else {
      key.Add("same file as", file.identity);
    }
    if (file.copy_of != 0) key.Add("copy of", file.copy_of);
  }
  return key.Finish();
}

Digest SourceDigest(const Action& action, const Digest& file_set, std::vector<KeyField>* trace) {
  return KeyBuilder("source", trace)
      .Add("kind", static_cast<uint64_t>(action.kind))
      .Add("name", action.name)
      .Add("text", action.main)
      .Add("files", file_set)
      .AddEach("option", action.options)
      .AddEach("kernel name", action.expressions)
      .Add("compiler", CompilerName(action.compiler))
      .Finish();
}

Digest RequestKey(const Digest& source, const TargetSpec& spec, std::vector<KeyField>* trace) {
  KeyBuilder key("request", trace);
  key.Add("source", source).Add("target", spec.target.ToString());
  if (!spec.toolkit.empty()) key.Add("toolkit pin", spec.toolkit);
  if (spec.virtual_arch) key.Add("virtual architecture", spec.virtual_arch.ToString());
  for (const Target& need : spec.needs) key.Add("need", need.ToString());
  return key.Finish();
}

Digest VariantKey(std::string_view name_space, const Digest& source, const Variant& variant,
                  const Digest& toolkit) {
  return KeyBuilder("variant")
      .Add("namespace", name_space)
      .Add("source", source)
      .Add("target", variant.target.ToString())
      .Add("frontend", variant.frontend.Number())
      .Add("toolkit", toolkit)
      .Finish();
}

}  // namespace archd::impl
