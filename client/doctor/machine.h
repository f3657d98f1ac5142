// Checks this machine's devices, driver, toolkits and host compiler against each other.
#pragma once

#include "client/doctor/verdict.h"

namespace archd::impl {

struct Check {
  std::string subject;
  std::string finding;
  Strings problems;
};

// The visible devices. Throws kNoDevice.
std::vector<Host> VisibleHosts();

std::vector<Check> CheckMachine();

}  // namespace archd::impl
