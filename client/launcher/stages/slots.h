// Permission to run one more stage at once.
#pragma once

#include "common/base/files.h"

namespace archd::impl::launcher {

// The build gave the launcher one core. Each further stage needs a token from the build's
// jobserver, if it has one, a core that neither another launcher nor the system uses, and memory.
class Slots {
 public:
  // `granted` stages may always run at once.
  explicit Slots(unsigned granted);
  Slots(const Slots&) = delete;
  ~Slots() { ShrinkTo(0); }

  // Whether `count` stages may run, one more than do. Does not wait.
  bool GrowTo(size_t count);
  void ShrinkTo(size_t count);

 private:
  struct Slot {
    std::optional<unsigned> core;
    std::optional<char> token;
  };
  std::optional<unsigned> LockCore() const;

  const unsigned granted_;
  const unsigned cores_;
  Fd locks_;  // Byte N is locked while a launcher uses core N.
  bool has_jobserver_ = false;
  Fd tokens_;
  std::vector<Slot> slots_;
};

}  // namespace archd::impl::launcher
