// One action, with the files behind its digests.
#pragma once

#include "client/core/headers.h"
#include "common/model/keys.h"
#include "common/model/protocol.h"

namespace archd::impl {

// What the inputs of a batch share: a hundred kernels over CUTLASS cost one scan.
struct Workspace {
  explicit Workspace(const std::string& memo_folder) : disk(memo_folder) {}

  Disk disk;
  std::unordered_map<Digest, std::shared_ptr<const Headers>> headers;
};

class Input {
 public:
  // One input for each source of `request`, which must outlive them. Throws kInvalid or kLimit.
  static std::vector<Input> ForRequest(const Request& request, Workspace& workspace);
  // The link of compiled `units`, of which `first` is the request's own source.
  static Input ForLink(const Input& first,
                       const std::vector<std::pair<std::string, const Result*>>& units);

  const Action& action() const { return action_; }
  const std::shared_ptr<const Headers>& headers() const { return headers_; }
  const Roots& roots() const { return roots_; }
  const std::string& shown() const { return shown_; }
  const Digest& source() const { return source_; }
  Digest Key() const { return RequestKey(source_, action_.spec); }
  // Whether the driver that is asked for loads it.
  bool Loads(const Result& result) const {
    return !action_.spec.driver || action_.spec.driver >= result.oldest_driver;
  }
  bool needs_link() const { return needs_link_; }

  // Adds the paths among `absent` that exist here. True if there were any: the result that
  // listed them is then not this input's, and source() has changed.
  bool Extend(const std::vector<AbsentPaths>& absent, Workspace& workspace);
  // Looks at the headers anew.
  void Collect(Workspace& workspace);
  void SkipHint() { action_.skip_hint = true; }

  const std::string& main_text() const { return text_; }
  // Empty if the file no longer has its digest.
  std::optional<std::string> Read(const File& file) const;

  // With the user's own paths.
  std::string Localize(std::string_view log) const;
  Error Explain(const Failure& failure) const;

 private:
  Input() = default;
  Input(const Request& request, const std::string& shown, const std::string* text,
        Workspace& workspace);
  Input(const Request& request, const EmbeddedSource& source);
  Input(const Request& request, const FatbinEntry& ptx);
  void TakeOptions(const Request& request, Workspace& workspace);
  void SetOptions(const Request& request, Strings canonical);
  void AddImplicitOptions();
  std::string ExplainMissing(const std::string& header) const;

  Action action_;
  std::string shown_;
  std::string text_;
  Roots roots_;
  std::vector<Include> includes_;
  Strings extra_;
  Strings host_options_;  // Dropped, unless the source reads a macro that they define.
  std::shared_ptr<const Headers> headers_;
  std::map<Digest, std::string_view> images_;  // Of a link.
  const Bundle* embedded_ = nullptr;
  Digest source_;
  bool needs_link_ = false;
};

}  // namespace archd::impl
