#include "common/model/option_table.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "common/base/text.h"

namespace archd::impl {
namespace {

using enum OptionRule::Arity;
using enum OptionRule::Treatment;

constexpr std::string_view kBoolean = "true false";
constexpr std::string_view kHostOnly = "it concerns host code only";
constexpr std::string_view kOwnTarget = "the device or `--arch` decides the target";
constexpr std::string_view kOwnOutput = "archd decides what is written, and where";
constexpr std::string_view kOwnSpeed = "archd manages caches, threads and precompiled headers";
constexpr std::string_view kNoFiles = "it would read or write files on the daemon's host";
constexpr std::string_view kNoPrograms = "it would run a program on the daemon's host";
constexpr std::string_view kNoKernel = "it gives no code that the driver loads";

constexpr auto kRules = std::to_array<OptionRule>({
    {"--std -std", kValue, kBoth, {}, "c++03 c++11 c++14 c++17 c++20 c++23"},
    {"--use_fast_math -use_fast_math --use-fast-math", kFlag, kBoth},
    {"--ftz -ftz", kValue, kBoth, {}, kBoolean},
    {"--prec-div -prec-div", kValue, kBoth, {}, kBoolean},
    {"--prec-sqrt -prec-sqrt", kValue, kBoth, {}, kBoolean},
    {"--fmad -fmad", kValue, kBoth, {}, kBoolean},
    {"--maxrregcount -maxrregcount", kValue, kBoth},
    {"--device-debug -G", kFlag, kBoth},
    {"--generate-line-info -lineinfo", kFlag, kBoth},
    {"--dopt -dopt", kValue, kBoth, {}, "on"},
    {"--Ofast-compile -Ofc", kValue, kBoth, {}, "0 min mid max"},
    {"--extra-device-vectorization -extra-device-vectorization", kFlag, kBoth},
    {"--restrict -restrict", kFlag, kBoth},
    {"--jump-table-density -jtd", kValue, kBoth},
    {"--device-stack-protector -device-stack-protector", kValue, kBoth, {}, kBoolean},
    {"--frandom-seed -frandom-seed", kValue, kBoth},
    {"--optimization-info -opt-info", kValue, kBoth},
    {"--diag-suppress -diag-suppress", kValue, kBoth},
    {"--diag-warn -diag-warn", kValue, kBoth},
    {"--diag-error -diag-error", kValue, kBoth},
    {"--display-error-number -err-no", kFlag, kBoth},
    {"--no-display-error-number -no-err-no", kFlag, kBoth},
    {"--brief-diagnostics -brief-diag", kValue, kBoth, {}, kBoolean},
    {"--relocatable-device-code -rdc", kValue, kBoth, {}, kBoolean},
    {"--dlink-time-opt -dlto --lto -lto", kFlag, kBoth},
    {"--Wconversion -Wconversion", kFlag, kBoth},
    {"--fmax-errors -fmax-errors", kValue, kBoth},
    {"--enable-tile -enable-tile", kFlag, kBoth},
    {"--tile-only -tile-only", kFlag, kBoth},
    {"--simt-only -simt-only", kFlag, kBoth},
    {"--tile-preview -tile-preview", kValue, kBoth},

    {"--device-int128 -device-int128", kFlag, kNvrtcIfUsed},
    {"--device-float128 -device-float128", kFlag, kNvrtcIfUsed},
    {"--extended-lambda -extended-lambda --expt-extended-lambda -expt-extended-lambda", kFlag,
     kNvccIfUsed},
    {"--expt-relaxed-constexpr -expt-relaxed-constexpr", kFlag, kNvccIfUsed},
    {"--ftemplate-backtrace-limit -ftemplate-backtrace-limit", kValue, kNvccIfUsed},
    {"--ftemplate-depth -ftemplate-depth", kValue, kNvccIfUsed},
    {"--Wno-deprecated-declarations -Wno-deprecated-declarations", kFlag, kNvccIfUsed},
    {"--default-stream -default-stream", kValue, kNvccIfUsed, {}, "legacy null per-thread"},

    {"--minimal -minimal", kFlag, kForcesNvrtc},
    {"--tile-as-default-execution-space -default-tile --default-tile", kFlag, kForcesNvrtc},
    {"--builtin-move-forward -builtin-move-forward", kValue, kForcesNvrtc, {}, kBoolean},
    {"--builtin-initializer-list -builtin-initializer-list", kValue, kForcesNvrtc, {}, kBoolean},

    {"--Werror -Werror", kValue, kForcesNvcc},
    {"--Wreorder -Wreorder", kFlag, kForcesNvcc},
    {"--Wmissing-launch-bounds -Wmissing-launch-bounds", kFlag, kForcesNvcc},
    {"--Wext-lambda-captures-this -Wext-lambda-captures-this", kFlag, kForcesNvcc},
    {"--Wdefault-stream-launch -Wdefault-stream-launch", kFlag, kForcesNvcc},
    {"--no-host-device-initializer-list -nohdinitlist", kFlag, kForcesNvcc},
    {"--no-host-device-move-forward -nohdmoveforward", kFlag, kForcesNvcc},
    {"--source-in-ptx -src-in-ptx", kFlag, kForcesNvcc},
    {"--no-exceptions -noeh", kFlag, kForcesNvcc},
    {"--stdlib -stdlib", kValue, kForcesNvcc, {}, "libc++ libstdc++"},

    {"--sanitize -sanitize", kValue, kWholeNvcc},
    {"--fdevice-sanitize -fdevice-sanitize", kValue, kWholeNvcc},
    {"--entries -e", kValue, kWholeNvcc},
    {"--keep-device-functions -keep-device-functions", kFlag, kWholeNvcc},
    {"--extensible-whole-program -ewp", kFlag, kWholeNvcc},
    {"--safety-compatibility -safety-compat", kFlag, kWholeNvcc},

    {"--define-macro -D", kJoined, kTranslated, "the same text reaches either compiler"},
    {"--undefine-macro -U", kJoined, kTranslated, "the same text reaches either compiler"},
    {"--include-path -I", kJoined, kTranslated, "folders of the client's; their headers are sent"},
    {"--system-include -isystem", kJoined, kTranslated, "like `-I`, searched after every `-I`"},
    {"--pre-include -include", kValue, kTranslated, "an `#include` before the first line"},
    {"--device-c -dc", kFlag, kTranslated,
     "`-rdc=true`, if there are sources to link with; else refused, since archd gives no objects"},
    {"--prefer-nvrtc", kFlag, kTranslated,
     "the source was written for NVRTC, so `auto` takes nvcc only if NVRTC rejects it"},
    {"--source-date-epoch", kValue, kTranslated,
     "what `SOURCE_DATE_EPOCH` becomes, for a source that names `__DATE__` or `__TIME__`"},
    {"--disable-warnings -w", kFlag, kTranslated, "the log of a successful compile is empty"},
    {"--resource-usage -res-usage", kFlag, kTranslated, "`-Xptxas -v`"},
    {"--ptxas-options -Xptxas", kValue, kTranslated,
     "given to ptxas, unless it names a file or a target"},
    {"--tileiras-options -Xtileiras", kValue, kTranslated,
     "given to tileiras, if it is `-O0` to `-O3`"},
    {"--compiler-options -Xcompiler", kValue, kTranslated,
     "`-D`, `-U`, `-I` and `-isystem` count; options of the language, such as `-fconcepts`, force "
     "nvcc; warning, optimisation and host code options are "
     "dropped"},
    {"-Xcudafe", kValue, kTranslated,
     "`--diag_suppress`, `--diag_warning`, `--diag_error` and `--display_error_number` count; a "
     "diagnostic's name in place of its number forces nvcc"},
    {"--unlisted", kValue, kTranslated,
     "what any other option becomes; it is given to the compiler as it is, for the daemon's owner "
     "only"},

    {"--gpu-architecture -arch", kValue, kDropped, kOwnTarget},
    {"--gpu-code -code", kValue, kDropped, kOwnTarget},
    {"--generate-code -gencode", kValue, kDropped, kOwnTarget},
    {"--Wno-deprecated-gpu-targets -Wno-deprecated-gpu-targets", kFlag, kDropped, kOwnTarget},
    {"--device-as-default-execution-space -default-device", kFlag, kDropped,
     "NVRTC always gets it"},
    {"--optimize -O", kJoined, kDropped, kHostOnly},
    {"--debug -g", kFlag, kDropped, kHostOnly},
    {"--machine -m", kJoined, kDropped, kHostOnly, "64"},
    {"--m64", kFlag, kDropped, kHostOnly},
    {"--x -x", kValue, kDropped, "every source is CUDA", "cu"},
    {"--shared -shared", kFlag, kDropped, kHostOnly},
    {"--cudart -cudart", kValue, kDropped, kHostOnly},
    {"--library -l", kJoined, kDropped, kHostOnly},
    {"--library-path -L", kJoined, kDropped, kHostOnly},
    {"--linker-options -Xlinker", kValue, kDropped, kHostOnly},
    {"-Wall", kFlag, kDropped, kHostOnly},
    {"-Wextra", kFlag, kDropped, kHostOnly},
    {"-fPIC", kFlag, kDropped, kHostOnly},
    {"--forward-unknown-to-host-compiler -forward-unknown-to-host-compiler", kFlag, kDropped,
     kHostOnly},
    {"--allow-unsupported-compiler -allow-unsupported-compiler", kFlag, kDropped, kHostOnly},
    {"--static-global-template-stub -static-global-template-stub", kValue, kDropped, kHostOnly},
    {"--device-entity-has-hidden-visibility -device-entity-has-hidden-visibility", kValue, kDropped,
     kHostOnly},
    {"--forward-unknown-to-host-linker -forward-unknown-to-host-linker", kFlag, kDropped,
     kHostOnly},
    {"--forward-unknown-opts -forward-unknown-opts", kFlag, kDropped, kHostOnly},
    {"--profile -pg", kFlag, kDropped, kHostOnly},
    {"--cudadevrt -cudadevrt", kValue, kDropped, kHostOnly},
    {"--no-align-double", kFlag, kDropped, kHostOnly},
    {"--utf-8 -utf-8", kFlag, kDropped, "sources are read as UTF-8 anyway"},
    {"--compile -c", kFlag, kDropped, kOwnOutput},
    {"--cubin -cubin", kFlag, kDropped, kOwnOutput},
    {"--fatbin -fatbin", kFlag, kDropped, kOwnOutput},
    {"--ptx -ptx", kFlag, kDropped, kOwnOutput},
    {"--device-w -dw", kFlag, kDropped, kOwnOutput},
    {"--compress-mode -compress-mode", kValue, kDropped, kOwnOutput},
    {"--no-compress -no-compress", kFlag, kDropped, kOwnOutput},
    {"-Xfatbin", kValue, kDropped, kOwnOutput},
    {"--concat -concat", kFlag, kDropped, kOwnOutput},
    {"--prune -prune", kFlag, kDropped, kOwnOutput},
    {"--nvprune-options -Xnvprune", kValue, kDropped, kOwnOutput},
    {"--tilebc -tilebc", kFlag, kDropped, kOwnOutput},
    {"--tilecubin -tilecubin", kFlag, kDropped, kOwnOutput},
    {"--tilefatbin -tilefatbin", kFlag, kDropped, kOwnOutput},
    {"--skip-ptx-semantics-check -skip-ptx-semantics-check", kFlag, kDropped, kOwnOutput},
    {"--threads -t", kJoined, kDropped, kOwnSpeed},
    {"--jobserver -jobserver", kFlag, kDropped, kOwnSpeed},
    {"--objdir-as-tempdir -objtemp", kFlag, kDropped, kOwnSpeed},
    {"--split-compile-extended -split-compile-extended", kValue, kDropped, kOwnSpeed},
    {"--pch-verbose -pch-verbose", kValue, kDropped, kOwnSpeed},
    {"--pch-messages -pch-messages", kValue, kDropped, kOwnSpeed},
    {"--instantiate-templates-in-pch -instantiate-templates-in-pch", kValue, kDropped, kOwnSpeed},
    {"--split-compile -split-compile", kValue, kDropped, kOwnSpeed},
    {"--pch -pch", kFlag, kDropped, kOwnSpeed},
    {"--no-cache -no-cache", kFlag, kDropped, kOwnSpeed},
    {"--modify-stack-limit -modify-stack-limit", kValue, kDropped, kOwnSpeed},

    {"--output-file -o", kValue, kRefused, kNoFiles},
    {"--output-directory -odir", kValue, kRefused, kNoFiles},
    {"--options-file -optf", kValue, kRefused, kNoFiles},
    {"--keep -keep --save-temps -save-temps", kFlag, kRefused, kNoFiles},
    {"--keep-dir -keep-dir", kValue, kRefused, kNoFiles},
    {"--libdevice-directory -ldir", kValue, kRefused, kNoFiles},
    {"--create-pch -create-pch", kValue, kRefused, kNoFiles},
    {"--use-pch -use-pch", kValue, kRefused, kNoFiles},
    {"--pch-dir -pch-dir", kValue, kRefused, kNoFiles},
    {"--time -time", kValue, kRefused, kNoFiles},
    {"--apply-controls -apply-controls", kValue, kRefused, kNoFiles},
    {"--fdevice-time-trace -fdevice-time-trace", kValue, kRefused, kNoFiles},
    {"--compiler-bindir -ccbin", kValue, kRefused, kNoPrograms},
    {"--run -run", kFlag, kRefused, kNoPrograms},
    {"--preprocess -E", kFlag, kRefused, kNoKernel},
    {"--optix-ir -optix-ir", kFlag, kRefused, kNoKernel},
    {"--fdevice-syntax-only -fdevice-syntax-only", kFlag, kRefused, kNoKernel},
});

}  // namespace

const OptionRule* FindRule(std::string_view name) {
  static const auto* const by_name = [] {
    auto* map = new std::unordered_map<std::string_view, const OptionRule*>;
    for (const OptionRule& rule : kRules) {
      for (const std::string_view spelling : Split(rule.names, " ")) map->emplace(spelling, &rule);
    }
    return map;
  }();
  const auto found = by_name->find(name);
  return found == by_name->end() ? nullptr : found->second;
}

std::string DescribeOptions() {
  constexpr std::array<std::string_view, 9> kTreatments = {
      "Given to either compiler",
      "Given to NVRTC; nvcc needs no telling",
      "Given to nvcc; NVRTC needs no telling",
      "Forces NVRTC",
      "Forces nvcc",
      "Forces nvcc, which then also runs ptxas",
      "Translated",
      "Dropped",
      "Refused"};
  std::string table = "| Options | Treatment |\n|---|---|\n";
  Strings names;
  const std::span<const OptionRule> rules = kRules;
  for (size_t i = 0; i < rules.size(); ++i) {
    const OptionRule& rule = rules[i];
    const auto spellings = Split(rule.names, " ");
    names.push_back(Format("`{}`", spellings[std::min<size_t>(1, spellings.size() - 1)]));
    if (i + 1 < rules.size() && rules[i + 1].treatment == rule.treatment &&
        rules[i + 1].note == rule.note) {
      continue;
    }
    table += Format("| {} | {}{}{} |\n", Join(names, " "), kTreatments[rule.treatment],
                    rule.note.empty() ? "" : ": ", rule.note);
    names.clear();
  }
  return table;
}

bool IsSafePtxasOption(std::string_view name) {
  return IsOneOf(
      name,
      "O0 O1 O2 O3 O4 O opt-level v verbose w disable-warnings Werror warning-as-error "
      "dlcm def-load-cache dscm def-store-cache flcm force-load-cache fscm force-store-cache "
      "maxrregcount func-maxrregcount device-function-maxrregcount maxntid minnctapersm fmad "
      "regUsageLevel register-usage-level allow-expensive-optimizations override-directive-values "
      "disable-optimizer-consts disable-optimizer-constants no-bb-merge dont-merge-basicblocks "
      "ret-end return-at-end opt-fp-atomics optimize-float-atomics lineinfo generate-line-info "
      "g device-debug split-compile Ofc Ofast-compile device-stack-protector "
      "sp-bounds-check make-errors-visible-at-exit legacy-bar-warp-wide-behavior "
      "warn-spills warn-on-spills warn-lmem-usage warn-on-local-memory-usage warn-double-usage "
      "warn-on-double-precision-use suppress-stack-size-warning suppress-double-demote-warning "
      "suppress-sparse-mma-advisory-info suppress-async-bulk-multicast-advisory-warning");
}

bool IsHostLanguageOption(std::string_view option) {
  return (Consume(option, "-fno-") || Consume(option, "-f")) &&
         IsOneOf(option,
                 "concepts coroutines permissive exceptions rtti char8_t signed-char unsigned-char "
                 "sized-deallocation aligned-new ext-numeric-literals");
}

bool IsHostOnlyOption(std::string_view option) {
  if (option.starts_with("-Wp") && !option.starts_with("-Wpe") && !option.starts_with("-Wpo")) {
    return false;  // -Wp,... goes to the preprocessor.
  }
  for (const std::string_view prefix :
       Split("-W -O -g -march= -mtune= -mavx -msse -mfma -mf16c "
             "-fvisibility -fstack- -fdiagnostics- -fsanitize -fcf-protection -fmessage-length "
             "-ftree- -flto -fmax-errors -fconcepts-diagnostics-depth",
             " ")) {
    if (option.starts_with(prefix)) return true;
  }
  return IsOneOf(
      option,
      "-w -fPIC -fpic -fPIE -fpie -pthread -fopenmp -pedantic -pipe -rdynamic -m64 -ffast-math "
      "-fno-strict-aliasing -fno-omit-frame-pointer -ffunction-sections -fdata-sections "
      "-funroll-loops -fno-plt -fno-common -fno-gnu-unique -fwrapv -fno-math-errno -fno-lto");
}

}  // namespace archd::impl
