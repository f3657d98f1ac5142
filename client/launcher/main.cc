// archd-nvcc: `archd-nvcc nvcc ARGS...`, or a link named nvcc.
#include <unistd.h>

#include "client/launcher/call/uncached.h"
#include "client/launcher/compile.h"
#include "client/launcher/nvcc_wrapper.h"
#include "client/launcher/result/outputs.h"
#include "client/launcher/stages/signals.h"
#include "common/base/locations.h"
#include "common/base/process.h"
#include "common/wrapper/recognize.h"

namespace archd::impl::launcher {
namespace {

constexpr std::string_view kUsage = R"(Usage: archd-nvcc nvcc ARGS...

Runs nvcc through archd's cache. A link named nvcc does the same for the next nvcc on PATH.

Examples:
  cmake -B build -DCMAKE_CUDA_COMPILER_LAUNCHER=archd-nvcc
  archd-nvcc nvcc -c saxpy.cu -arch=sm_90
  archctl stats; archctl explain saxpy.cu

ARCHD_CONFIG names the farm's daemon. ARCHD_BASE_DIR names the checkout, so that objects that hold
paths hit in other checkouts too.
)";

void Say(int fd, std::string_view text) { WriteAll(fd, text); }

Answer LookUpOrCompile(NvccCall& call, Context& context) {
  RequirePlainOutputs(call);
  Strings reasons;
  try {
    if (auto answer = LookUp(call, context, reasons)) return std::move(*answer);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalid) throw;
    reasons = {Format("a stored result is unusable: {}", error.what())};
  }
  return Compile(call, context, std::move(reasons));
}

// A call with several sources, or with a link, is a call for each source and a plain link.
int RunInParts(const std::string& nvcc, const Strings& words, const Arguments& whole,
               Context& context) {
  const bool links = whole.mode == Mode::kLink;
  if (whole.source_positions.size() != whole.sources.size() || (!links && !whole.output.empty()) ||
      (whole.lists_headers && (links || !whole.depfile.empty())))
    throw Uncached(Reason::kUnsupportedOption, "several sources, or a link, with these options");
  const HeldSignals signals;
  const TemporaryTree scratch("archd-nvcc");
  Strings link = words;
  Answer all;
  for (size_t number = 0; number < whole.sources.size() && all.status == 0; ++number) {
    Strings part = whole.compile_words;
    part.push_back(whole.sources[number]);
    if (links) {
      std::string& object = link[whole.source_positions[number]];
      object = Format("{}/{}_{}.o", scratch.path(), number, NameOf(object));
      Append(part, {"-c", "-o", object});
    }
    Arguments arguments = Arguments::Parse(part);
    if (std::ranges::count(arguments.settings, "-x", &Setting::name) != 0 && links &&
        whole.language_positions.empty())
      throw Uncached(Reason::kUnsupportedOption, "-x from an options file, with a link");
    NvccCall call(nvcc, part, std::move(arguments), context.base_folder, context.digests);
    if (links) call.final_output = Format("{}.{}", whole.output, number);
    const Answer answer = LookUpOrCompile(call, context);
    all = {answer.status,
           answer.notices,
           {all.messages.out + answer.messages.out, all.messages.err + answer.messages.err}};
  }
  const bool done = !links || all.status != 0;
  Say(STDOUT_FILENO, all.messages.out);
  Say(STDERR_FILENO, (done ? all.notices : "") + all.messages.err);
  if (done) return all.status;

  for (auto at = whole.language_positions.rbegin(); at != whole.language_positions.rend(); ++at)
    link.erase(link.begin() + *at);
  link.insert(link.begin(), nvcc);
  return signals.Run({link});
}

int RunCached(const std::string& nvcc, const Strings& words, Context& context,
              std::string& source) {
  Arguments arguments = Arguments::Parse(words);
  source = arguments.sources[0];
  if (arguments.mode == Mode::kLink || arguments.sources.size() > 1)
    return RunInParts(nvcc, words, arguments, context);
  NvccCall call(nvcc, words, std::move(arguments), context.base_folder, context.digests);
  const Answer answer = LookUpOrCompile(call, context);
  Say(STDERR_FILENO, answer.notices + answer.messages.err);
  Say(STDOUT_FILENO, answer.messages.out);
  return answer.status;
}

void NoteUncached(const std::exception& cause, const std::string& source, Context& context) {
  context.counts.clear();
  // Links and probes are no news.
  const Reason reason = context.CountUncached(cause);
  if (reason != Reason::kLink && reason != Reason::kNoSource)
    context.RecordMiss(source, "ran plain nvcc", {cause.what()});
}

// Sets `status`, unless the call is left to plain nvcc.
void Launch(const std::string& nvcc, const Strings& words, std::optional<int>& status) {
  const bool is_real = IsRealNvcc(nvcc.c_str());
  if (!is_real && !IsRealHostCompiler(nvcc.c_str())) {
    const WrapperEnd end = RunNvccWrapper(nvcc, words);
    status = end.status;
    if (end.ran_nvcc) return;
  }
  Context context(Config::Load());
  std::string source;
  try {
    if (!is_real) throw Uncached(Reason::kNotNvcc, nvcc + " neither is one nor starts one");
    status = RunCached(nvcc, words, context, source);
  } catch (const std::exception& error) {
    NoteUncached(error, source, context);
  }
  AddCounts(context.published.folder(), FrontEnd::kLauncher, context.counts);
}

int Main(int argc, char** argv) {
  if (NameOf(argv[0]) == "archd-nvcc") {
    const std::string_view first = argc > 1 ? argv[1] : "";
    if (first.empty() || first[0] == '-') {
      const bool asked = first == "--help" || first == "-h" || first == "--version";
      Say(asked ? STDOUT_FILENO : STDERR_FILENO,
          first == "--version" ? Format("archd-nvcc {}\n", Version()) : kUsage);
      return asked ? 0 : 2;
    }
    ++argv;
    --argc;
  }
  std::string nvcc = FindNvcc(argv[0]);
  if (nvcc.empty()) {
    Say(STDERR_FILENO,
        Format("archd-nvcc: there is no {} on PATH or in CUDA_HOME, other than links "
               "to archd-nvcc\n",
               Printable(NameOf(argv[0]))));
    return 127;
  }
  std::optional<int> status;
  try {
    Launch(nvcc, Strings(argv + 1, argv + argc), status);
  } catch (const std::exception& error) {
    Say(STDERR_FILENO, Format("archd-nvcc: not caching: {}\n", Printable(error.what())));
  }
  if (status) return *status;
  argv[0] = nvcc.data();
  execv(argv[0], argv);
  Say(STDERR_FILENO, Format("archd-nvcc: cannot run {}: {}\n", Printable(nvcc), strerror(errno)));
  return 127;
}

}  // namespace
}  // namespace archd::impl::launcher

int main(int argc, char** argv) { return archd::impl::launcher::Main(argc, argv); }
