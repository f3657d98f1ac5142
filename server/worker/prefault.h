// Takes a new process's page faults before it has work.
#pragma once

#include <functional>

namespace archd::impl {

// Maps this process's libraries and copies its shared heap, until `interrupted` says otherwise.
void Prefault(const std::function<bool()>& interrupted);

}  // namespace archd::impl
