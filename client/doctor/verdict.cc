#include "client/doctor/verdict.h"

namespace archd::impl {
namespace {

using Kind = FatbinEntry::Kind;

constexpr CudaVersion kZstdDriver{12, 4};
constexpr CudaVersion kConcatenationDriver{13, 4};  // An older one passes such entries over.

// Of the entries of a kind that fit so, the one for the newest architecture with the most features.
const FatbinEntry* Best(const Fatbin& fatbin, Kind kind, const Host& host, Fit fit) {
  const FatbinEntry* best = nullptr;
  for (const FatbinEntry& entry : fatbin) {
    if (entry.concatenated_size != 0 && host.driver && host.driver < kConcatenationDriver) continue;
    // LTO-IR is compiled for the device at the link, as PTX is at the load.
    const Target target = kind == Kind::kLtoIr ? entry.target.As(Target::Kind::kPtx) : entry.target;
    if (entry.kind == kind && RunsOn(target, host.sm) == fit &&
        (best == nullptr || entry.target > best->target))
      best = &entry;
  }
  return best;
}

bool IsCompiledAtLoad(const FatbinEntry& entry) {
  return entry.kind == Kind::kPtx || entry.kind == Kind::kTileIr;
}

Verdict JudgeKnownEntries(const Fatbin& fatbin, const Host& host,
                          const std::function<CudaVersion(const FatbinEntry&)>& toolkit_of) {
  // The driver picks one entry by architecture, and tries no other if it cannot read that one.
  const FatbinEntry* cubin = host.force_jit ? nullptr : Best(fatbin, Kind::kCubin, host, Fit::kYes);
  Verdict verdict{Runs::kNatively, Cause::kNone, cubin};
  for (const Kind kind : {Kind::kPtx, Kind::kTileIr}) {
    if (verdict.entry == nullptr)
      verdict = {Runs::kAfterJit, Cause::kNone, Best(fatbin, kind, host, Fit::kYes)};
  }
  if (verdict.entry == nullptr)
    verdict = {Runs::kNatively, Cause::kNone, Best(fatbin, Kind::kLtoIr, host, Fit::kYes)};
  if (verdict.entry == nullptr && !host.force_jit) {
    verdict = {Runs::kNotGuaranteed, Cause::kTegra,
               Best(fatbin, Kind::kCubin, host, Fit::kNotGuaranteed)};
  }
  const FatbinEntry* entry = verdict.entry;
  if (entry == nullptr) return {};
  if (entry->kind == Kind::kPtx && host.no_jit) return {Runs::kNo, Cause::kJitDisabled, entry};
  if (entry->codec == FatbinEntry::Codec::kUnknown && entry->kind != Kind::kLtoIr)
    return {Runs::kUnknown, Cause::kUnknownFormat, entry};
  if (!host.driver) return verdict;
  if (IsCompiledAtLoad(*entry) && host.driver < entry->ptx_driver) {
    // Past the tables, which driver reads which PTX is a guess.
    if (host.driver > CudaVersion::NewestKnown())
      return {Runs::kUnknown, Cause::kUnknownFormat, entry};
    return {Runs::kNo, Cause::kPtxTooNew, entry, entry->ptx_driver};
  }
  if (entry->kind == Kind::kCubin) {
    const CudaVersion needed{toolkit_of(*entry).major, 0};
    if (host.driver < needed) return {Runs::kNo, Cause::kCubinTooNew, entry, needed};
  }
  if (entry->codec == FatbinEntry::Codec::kZstd && host.driver < kZstdDriver)
    return {Runs::kNo, Cause::kCompression, entry, kZstdDriver};
  return verdict;
}

}  // namespace

Verdict Judge(const Fatbin& fatbin, const Host& host,
              const std::function<CudaVersion(const FatbinEntry&)>& toolkit_of) {
  Verdict verdict = JudgeKnownEntries(fatbin, host, toolkit_of);
  if (verdict.runs == Runs::kNo && host.driver && host.driver < kConcatenationDriver) {
    Host updated = host;
    updated.driver = kConcatenationDriver;
    const Verdict then = JudgeKnownEntries(fatbin, updated, toolkit_of);
    if (then.entry != nullptr && then.entry->concatenated_size != 0) {
      verdict = {Runs::kNo, Cause::kConcatenated, then.entry,
                 std::max(then.needed_driver, kConcatenationDriver)};
    }
  }
  // An entry of a new kind may be the very code that the driver takes.
  const auto unknown = std::ranges::find_if_not(fatbin, &FatbinEntry::has_known_kind);
  if (verdict.runs == Runs::kNatively || unknown == fatbin.end()) return verdict;
  return {Runs::kUnknown, Cause::kUnknownFormat, &*unknown};
}

Verdict JudgeLinked(const Fatbin& fatbin, const std::vector<Fatbin>& units, const Host& host) {
  const auto unknown = [](const FatbinEntry& /*cubin*/) { return CudaVersion(); };
  Verdict verdict = Judge(fatbin, host, unknown);
  if (verdict.cause != Cause::kNoImage || units.empty()) return verdict;
  // The driver then compiles and links the units' PTX, if each has some.
  Host compiling = host;
  compiling.force_jit = true;
  verdict = {Runs::kAfterJit, Cause::kNone};
  for (const Fatbin& unit : units) {
    if (const Verdict own = Judge(unit, compiling, unknown); own.runs >= verdict.runs)
      verdict = own;
  }
  return verdict;
}

}  // namespace archd::impl
