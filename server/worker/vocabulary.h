// The identifiers that some source files hold, for proofs that they cannot name something.
#pragma once

#include <set>

#include "common/base/text.h"

namespace archd::impl {

// No text is parsed or preprocessed. A word counts wherever it stands, on either side of an #if,
// but for comments, literals and the names of included files.
class Vocabulary {
 public:
  using Words = std::set<std::string, std::less<>>;

  Vocabulary() = default;
  explicit Vocabulary(const Strings& words) : words_(words.begin(), words.end()) {}

  void AddSource(std::string_view text);
  // What follows the "#".
  void AddDirective(std::string directive);

  const Words& words() const { return words_; }
  // Whether a macro in these files joins tokens with ##.
  bool pastes() const { return pastes_; }
  // Whether `name` is among the words, or could be pasted together from them and from numbers.
  bool CanSpell(std::string_view name) const;

 private:
  void AddTokens(std::string_view text);

  Words words_;
  bool pastes_ = false;
};

}  // namespace archd::impl
