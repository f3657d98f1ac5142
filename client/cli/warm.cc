// archctl warm.
#include <deque>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/batch.h"
#include "client/doctor/assembly.h"
#include "client/doctor/links.h"
#include "client/doctor/walk.h"
#include "common/model/protocol.h"

namespace archd::impl {
namespace {

class BinaryWarmer {
 public:
  explicit BinaryWarmer(const SourceFlags& flags) {
    for (const Target& target : flags.Targets())
      hosts_.push_back({"", target.sm, flags.ToRequest().spec.driver});
  }

  void Add(const std::string& name, const DeviceCode& code) {
    Links links(code);
    for (const Host& host : hosts_) {
      for (const Fatbin& fatbin : code.fatbins) {
        std::optional<Request> request = AssemblyFor(fatbin, {}, host);
        const bool native = JudgeLinked(fatbin, {}, host).runs == Runs::kNatively;
        if (!request && !native) request = AssemblyFor(fatbin, links.UnitsOf(fatbin), host);
        if (!request) {
          if (!HoldsNoKernel(fatbin)) ++(native ? native_ : hopeless_);
          continue;
        }
        for (FatbinEntry& entry : request->ptx) Keep(entry);
        requests_.push_back(std::move(*request));
        names_.push_back(name);
      }
    }
    if (kept_bytes_ > 256 << 20) Flush();
  }

  int Finish() {
    Flush();
    Print(
        Format("{} images: {} assembled, {} already there, {} native, {} with nothing that fits, "
               "{} failed\n",
               compiled_ + present_ + native_ + hopeless_ + failed_, compiled_, present_, native_,
               hopeless_, failed_));
    if (hopeless_ != 0)
      Note("archctl: `archctl doctor` with the same arguments says how to rebuild them");
    return status_ != kDone || hopeless_ == 0 ? status_ : kAnswerIsNo;
  }

 private:
  // The walker's bytes are gone after each file, and a batch should span files.
  void Keep(FatbinEntry& entry) {
    const std::string& copy = kept_.emplace_back(AsImage(entry));
    kept_bytes_ += copy.size();
    entry = ReadDeviceCode(copy).value().fatbins.at(0).at(0);
  }

  void Flush() {
    const Batch batch(std::make_shared<const Config>(Config::Load()), std::exchange(requests_, {}),
                      {});
    ProgressLine progress;
    for (size_t index = 0; index < batch.size(); ++index) {
      while (!batch.Ready(index, Millis(100)))
        progress.Show("warming", batch.CountReady(), batch.size());
      try {
        ++(batch.Get(index)->origin == Origin::kCompiled ? compiled_ : present_);
      } catch (const Error& error) {
        if (error.code() == Code::kUnavailable || error.code() == Code::kDenied) throw;
        progress.Clear();
        Note(Format("archctl: {}: {}", names_[index], error.what()));
        status_ = ExitStatusOf(error.code());
        ++failed_;
      }
    }
    names_.clear();
    kept_.clear();
    kept_bytes_ = 0;
  }

  std::vector<Host> hosts_;
  std::vector<Request> requests_;
  Strings names_;
  std::deque<std::string> kept_;
  size_t kept_bytes_ = 0;
  size_t compiled_ = 0;
  size_t present_ = 0;
  size_t native_ = 0;
  size_t hopeless_ = 0;
  size_t failed_ = 0;
  int status_ = kDone;
};

}  // namespace

int WarmBinaries(const Strings& paths, const SourceFlags& flags) {
  BinaryWarmer warmer(flags);
  Walker walker([&](const std::string& name, const std::string& /*file*/, const DeviceCode& code) {
    warmer.Add(name, code);
  });
  for (const std::string& path : paths) walker.Walk(path);
  const int status = warmer.Finish();
  for (const std::string& error : walker.errors()) Note("archctl: " + error);
  return walker.errors().empty() ? status : kWrongUsage;
}

int Warm(const SourceFlags& flags, const std::string& within) {
  WarmRequest request{flags.Targets(), flags.ToRequest().spec.driver, ParseSeconds(within)};
  // "sm_100" here means that GPU, which will ask for whatever suits it best.
  for (Target& target : request.targets) {
    if (target.suffix == Target::Suffix::kNone && !target.is_ptx())
      target = Target::Device(target.sm);
  }
  WarmReply totals;
  size_t failed = 0;
  ProgressLine progress;
  Connection(Config::Load().endpoints[0]).Stream(request, {Seconds(120)}, [&](WarmReply reply) {
    totals = std::move(reply);
    progress.Clear();
    for (const std::string& failure : totals.failures) Note("archctl: " + failure);
    failed += totals.failures.size();
    progress.Show("warming", totals.compiled + totals.present + failed, totals.total);
  });
  progress.Clear();
  Print(Format("{} variants: {} compiled, {} already there, {} failed\n", totals.total,
               totals.compiled, totals.present, failed));
  return failed == 0 ? kDone : kAnswerIsNo;
}

}  // namespace archd::impl
