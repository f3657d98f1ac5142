#include "server/resolve/auditor.h"

#include "common/base/attempt.h"
#include "common/model/record.h"
#include "server/worker/prune.h"

namespace archd::impl {
namespace {

constexpr size_t kMaxSamples = 8;
constexpr size_t kMaxPtxBytes = 32 << 20;
constexpr Millis kQuiet(200);

// A mangled name has the module's id as a component: "34_INTERNAL_1a2b3c4d_4_k_cu_5e6f7a8b".
std::string WithoutModuleIds(std::string_view text) {
  std::string result(text);
  for (const std::string_view mark : {"_INTERNAL_", "_GLOBAL__N_"}) {
    const std::string before = std::exchange(result, {});
    std::string_view rest = before;
    for (size_t at = 0; (at = rest.find(mark)) != std::string_view::npos;) {
      size_t digits = at;
      while (digits > 0 && IsDigit(rest[digits - 1])) --digits;
      const uint64_t size = ParseNumber(rest.substr(digits, at - digits)).value_or(0);
      std::string_view name = rest.substr(at, std::max<uint64_t>(size, mark.size()));
      result += Format("{}{}{}", rest.substr(0, digits), mark.size(), mark);
      rest.remove_prefix(at + ConsumeWhile(name, IsIdentifierChar).size());
    }
    result += rest;
  }
  return result;
}

// ptxas -v tells its time, and the size of what was pruned.
std::string Messages(std::string_view log) {
  std::string messages;
  for (const std::string_view line : Split(log, "\n")) {
    if (!line.starts_with("ptxas info")) messages.append(line).push_back('\n');
  }
  return WithoutModuleIds(messages);
}

// Whether `fast` is the PTX `plain`, but for unused variables of the libraries and the module's id.
bool IsSamePtx(std::string_view fast, std::string_view plain) {
  const std::string fast_text = WithoutModuleIds(fast);
  const std::string plain_text = WithoutModuleIds(plain);
  const std::vector<std::string_view> kept = Split(fast_text, "\n");
  auto next = kept.begin();
  for (const std::string_view line : Split(plain_text, "\n")) {
    if (next != kept.end() && *next == line) {
      ++next;
    } else if (!IsLibraryVariable(line)) {
      return false;
    }
  }
  return next == kept.end();
}

bool Agrees(std::string_view ptx, std::string_view log, const Built& plain) {
  return !plain.failure && IsSamePtx(ptx, plain.ptx) && Messages(log) == Messages(plain.result.log);
}

}  // namespace

Auditor::Auditor(Builder& builder, TieredStore& store, Purges& purges, uint64_t every,
                 Scheduler& scheduler, JobQuota quota)
    : builder_(builder),
      store_(store),
      purges_(purges),
      every_(every),
      jobs_(scheduler, std::move(quota), {"(audit)", kMaxSamples, kQuiet}) {}

bool Auditor::WantsNext() { return every_ != 0 && ++since_last_ >= every_; }

void Auditor::Offer(const Task& task, const StoreKey& key, const Built& built) {
  if (built.taken.none() || built.ptx.empty() || built.ptx.size() > kMaxPtxBytes) return;
  if (every_ > 1 && (since_last_ < every_ || since_last_.exchange(0) < every_))
    return;  // Another compile came first.
  const Sample sample{task,        key,       built.result.source, built.result.compiler,
                      built.taken, built.ptx, built.result.log};
  jobs_.Add(task.name_space, KeyBuilder("audit").Add("variant", key.digest).Finish(),
            [this, sample](const std::stop_token& yield) {
              return JobResult{.peak_bytes = Attempt("audit a result", [&] {
                                               return Audit(sample, yield);
                                             }).value_or(0)};
            });
}

uint64_t Auditor::Audit(Sample sample, const std::stop_token& yield) {
  sample.task.stop = yield;
  const auto start = Clock::now();
  Built plain = builder_.BuildPlainly(sample.task, sample.compiler);
  const uint64_t elapsed_ms = MillisSince(start);
  if (plain.failure && plain.failure.code != Code::kCompile)
    Fail(plain.failure.code, "{}", plain.failure.message);
  // A compiler that does not repeat itself says nothing about a fast path.
  const bool differs =
      !Agrees(sample.ptx, sample.log, plain) &&
      (plain.failure ||
       Agrees(plain.ptx, plain.result.log, builder_.BuildPlainly(sample.task, sample.compiler)));
  ++audits_;
  if (differs) Replace(sample, plain, elapsed_ms);
  return plain.peak_bytes;
}

void Auditor::Replace(const Sample& sample, Built& plain, uint64_t elapsed_ms) {
  ++differences_;
  Log(Level::kError, "a fast path gave another result than the plain compile",
      {{"source", sample.task.action.name},
       {"namespace", sample.task.name_space},
       {"target", sample.task.variant.target.ToString()}});
  builder_.Distrust(sample.task, sample.taken);
  const std::optional<EntryMetadata> metadata = store_.FindMetadata(sample.key, true);
  if (plain.failure || !metadata) return purges_.Replace(sample.key, {}, {});
  plain.result.source = sample.source;
  purges_.Replace(sample.key,
                  SealRecord(sample.key.digest, elapsed_ms, Encode(plain.result), Packing::kZstd),
                  *metadata);
}

}  // namespace archd::impl
