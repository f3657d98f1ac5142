// How much of the machine new work can have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace archd::impl {

// The least of what the system and each cgroup around this process (version 1 or 2) can give.
// `root` is where /proc and /sys are.
uint64_t AvailableMemory(const std::string& root = "");

// The cores that this process may use, by affinity and by cgroup quota.
unsigned AvailableCores(const std::string& root = "");

// Of the process that /proc lists as `process`; empty if there is none.
std::optional<uint64_t> ResidentBytes(std::string_view process);

}  // namespace archd::impl
