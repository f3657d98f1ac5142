// For a step that may fail without harm, such as writing to a cache.
#pragma once

#include <expected>
#include <tuple>
#include <type_traits>

#include "common/base/error.h"
#include "common/base/log.h"

namespace archd::impl {

// Returns what `work` returns, or the Error that it throws. That is also logged at debug level,
// with `step`, which names the work: "upload an entry".
template <class Work>
auto Attempt(const char* step, Work work) -> std::expected<std::invoke_result_t<Work>, Error> {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const Error& error) {
    Log(Level::kDebug, "step failed", {{"step", step}, {"cause", error.what()}});
    return std::unexpected(error);
  }
}

// The same, where nothing depends on the outcome.
void BestEffort(const char* step, auto work) { std::ignore = Attempt(step, std::move(work)); }

}  // namespace archd::impl
