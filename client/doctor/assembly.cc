#include "client/doctor/assembly.h"

namespace archd::impl {

std::optional<Request> AssemblyFor(const Fatbin& fatbin, const std::vector<Fatbin>& units,
                                   const Host& host) {
  Host patient{.sm = host.sm};  // Its driver reads everything.
  if (host.force_jit || host.no_jit || JudgeLinked(fatbin, units, patient).runs != Runs::kAfterJit)
    return std::nullopt;
  Request request{.spec = {Target::Device(host.sm), host.driver}};
  patient.force_jit = true;
  for (const Fatbin& unit : units.empty() ? std::span(&fatbin, 1) : std::span(units)) {
    const Verdict verdict = JudgeLinked(unit, {}, patient);
    if (verdict.runs != Runs::kAfterJit || verdict.entry->kind != FatbinEntry::Kind::kPtx)
      return std::nullopt;
    // Relocatable code is linked only where the runtime has listed all its units.
    if (verdict.entry->assembler_options.contains("--compile-only") == units.empty())
      return std::nullopt;
    request.ptx.push_back(*verdict.entry);
  }
  // A file's units and the runtime's list of them may differ in order.
  std::ranges::sort(request.ptx, {}, &FatbinEntry::payload);
  return request;
}

}  // namespace archd::impl
