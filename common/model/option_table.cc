#include "common/model/option_table.h"

#include <algorithm>
#include <array>

#include "common/base/text.h"

namespace archd::impl {
namespace {

using enum OptionRule::Arity;
using enum OptionRule::InLauncher;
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
    {"--std -std", kValue, kCached, kBoth, {}, "c++03 c++11 c++14 c++17 c++20 c++23"},
    {"--use_fast_math -use_fast_math --use-fast-math", kFlag, kCached, kBoth},
    {"--ftz -ftz", kValue, kCached, kBoth, {}, kBoolean},
    {"--prec-div -prec-div", kValue, kCached, kBoth, {}, kBoolean},
    {"--prec-sqrt -prec-sqrt", kValue, kCached, kBoth, {}, kBoolean},
    {"--fmad -fmad", kValue, kCached, kBoth, {}, kBoolean},
    {"--maxrregcount -maxrregcount", kValue, kCached, kBoth},
    {"--device-debug -G", kFlag, kCached, kBoth},
    {"--generate-line-info -lineinfo", kFlag, kCached, kBoth},
    {"--dopt -dopt", kValue, kCached, kBoth, {}, "on"},
    {"--Ofast-compile -Ofc", kValue, kCached, kBoth, {}, "0 min mid max"},
    {"--extra-device-vectorization -extra-device-vectorization", kFlag, kCached, kBoth},
    {"--restrict -restrict", kFlag, kCached, kBoth},
    {"--jump-table-density -jtd", kValue, kCached, kBoth},
    {"--device-stack-protector -device-stack-protector", kValue, kCached, kBoth, {}, kBoolean},
    {"--frandom-seed -frandom-seed", kValue, kCached, kBoth},
    {"--optimization-info -opt-info", kValue, kCached, kBoth},
    {"--diag-suppress -diag-suppress", kValue, kCached, kBoth},
    {"--diag-warn -diag-warn", kValue, kCached, kBoth},
    {"--diag-error -diag-error", kValue, kCached, kBoth},
    {"--display-error-number -err-no", kFlag, kCached, kBoth},
    {"--no-display-error-number -no-err-no", kFlag, kCached, kBoth},
    {"--brief-diagnostics -brief-diag", kValue, kCached, kBoth, {}, kBoolean},
    {"--relocatable-device-code -rdc", kValue, kCached, kBoth, {}, kBoolean},
    {"--dlink-time-opt -dlto --lto -lto", kFlag, kCached, kBoth},
    {"--Wconversion -Wconversion", kFlag, kCached, kBoth},
    {"--fmax-errors -fmax-errors", kValue, kCached, kBoth},
    {"--enable-tile -enable-tile", kFlag, kCached, kBoth},
    {"--tile-only -tile-only", kFlag, kCached, kBoth},
    {"--simt-only -simt-only", kFlag, kCached, kBoth},
    {"--tile-preview -tile-preview", kValue, kCached, kBoth},

    {"--device-int128 -device-int128", kFlag, kNotNvccs, kNvrtcIfUsed},
    {"--device-float128 -device-float128", kFlag, kNotNvccs, kNvrtcIfUsed},
    {"--extended-lambda -extended-lambda --expt-extended-lambda -expt-extended-lambda", kFlag,
     kCached, kNvccIfUsed},
    {"--expt-relaxed-constexpr -expt-relaxed-constexpr", kFlag, kCached, kNvccIfUsed},
    {"--ftemplate-backtrace-limit -ftemplate-backtrace-limit", kValue, kCached, kNvccIfUsed},
    {"--ftemplate-depth -ftemplate-depth", kValue, kCached, kNvccIfUsed},
    {"--Wno-deprecated-declarations -Wno-deprecated-declarations", kFlag, kCached, kNvccIfUsed},
    {"--default-stream -default-stream",
     kValue,
     kCached,
     kNvccIfUsed,
     {},
     "legacy null per-thread"},

    {"--minimal -minimal", kFlag, kNotNvccs, kForcesNvrtc},
    {"--tile-as-default-execution-space -default-tile --default-tile", kFlag, kNotNvccs,
     kForcesNvrtc},
    {"--builtin-move-forward -builtin-move-forward", kValue, kNotNvccs, kForcesNvrtc, {}, kBoolean},
    {"--builtin-initializer-list -builtin-initializer-list",
     kValue,
     kNotNvccs,
     kForcesNvrtc,
     {},
     kBoolean},

    {"--Werror -Werror", kValue, kCached, kForcesNvcc},
    {"--Wreorder -Wreorder", kFlag, kCached, kForcesNvcc},
    {"--Wmissing-launch-bounds -Wmissing-launch-bounds", kFlag, kCached, kForcesNvcc},
    {"--Wext-lambda-captures-this -Wext-lambda-captures-this", kFlag, kCached, kForcesNvcc},
    {"--Wdefault-stream-launch -Wdefault-stream-launch", kFlag, kCached, kForcesNvcc},
    {"--no-host-device-initializer-list -nohdinitlist", kFlag, kCached, kForcesNvcc},
    {"--no-host-device-move-forward -nohdmoveforward", kFlag, kCached, kForcesNvcc},
    {"--source-in-ptx -src-in-ptx", kFlag, kCached, kForcesNvcc},
    {"--no-exceptions -noeh", kFlag, kCached, kForcesNvcc},
    {"--stdlib -stdlib", kValue, kCached, kForcesNvcc, {}, "libc++ libstdc++"},

    {"--sanitize -sanitize", kValue, kCached, kWholeNvcc},
    {"--fdevice-sanitize -fdevice-sanitize", kValue, kCached, kWholeNvcc},
    {"--entries -e", kValue, kCached, kWholeNvcc},
    {"--keep-device-functions -keep-device-functions", kFlag, kCached, kWholeNvcc},
    {"--extensible-whole-program -ewp", kFlag, kCached, kWholeNvcc},
    {"--safety-compatibility -safety-compat", kFlag, kCached, kWholeNvcc},

    {"--define-macro -D", kJoined, kCached, kTranslated, "the same text reaches either compiler"},
    {"--undefine-macro -U", kJoined, kCached, kTranslated, "the same text reaches either compiler"},
    {"--include-path -I", kJoined, kCached, kTranslated,
     "folders of the client's; their headers are sent"},
    {"--system-include -isystem", kJoined, kCached, kTranslated,
     "like `-I`, searched after every `-I`"},
    {"--pre-include -include", kValue, kCached, kTranslated, "an `#include` before the first line"},
    {"--device-c -dc", kFlag, kCached, kTranslated,
     "`-rdc=true`, if there are sources to link with; else refused, since archd gives no objects"},
    {"--prefer-nvrtc", kFlag, kNotNvccs, kTranslated,
     "the source was written for NVRTC, so `auto` takes nvcc only if NVRTC rejects it"},
    {"--source-date-epoch", kValue, kNotNvccs, kTranslated,
     "what `SOURCE_DATE_EPOCH` becomes, for a source that names `__DATE__` or `__TIME__`"},
    {"--host-option", kValue, kNotNvccs, kTranslated,
     "what a dropped host option becomes, for a source that names a macro that it defines; it "
     "forces nvcc"},
    {"--disable-warnings -w", kFlag, kCached, kTranslated,
     "the log of a successful compile is empty"},
    {"--resource-usage -res-usage", kFlag, kCached, kTranslated, "`-Xptxas -v`"},
    {"--ptxas-options -Xptxas", kValue, kCached, kTranslated,
     "given to ptxas, unless it names a file or a target"},
    {"--tileiras-options -Xtileiras", kValue, kCached, kTranslated,
     "given to tileiras, if it is `-O0` to `-O3`"},
    {"--compiler-options -Xcompiler", kValue, kCached, kTranslated,
     "`-D`, `-U`, `-I` and `-isystem` count; options of the language, such as `-fconcepts`, force "
     "nvcc; warning, optimisation and host code options are "
     "dropped"},
    {"-Xcudafe --cudafe-options", kValue, kCached, kTranslated,
     "`--diag_suppress`, `--diag_warning`, `--diag_error` and `--display_error_number` count; a "
     "diagnostic's name in place of its number forces nvcc"},
    {"--unlisted", kValue, kNotNvccs, kTranslated,
     "what any other option becomes; it is given to the compiler as it is, for the daemon's owner "
     "only"},

    {"--gpu-architecture -arch", kValue, kCached, kDropped, kOwnTarget},
    {"--gpu-code -code", kValue, kCached, kDropped, kOwnTarget},
    {"--generate-code -gencode", kValue, kCached, kDropped, kOwnTarget},
    {"--Wno-deprecated-gpu-targets -Wno-deprecated-gpu-targets", kFlag, kCached, kDropped,
     kOwnTarget},
    {"--device-as-default-execution-space -default-device", kFlag, kNotNvccs, kDropped,
     "NVRTC always gets it"},
    {"--optimize -O", kJoined, kCached, kDropped, kHostOnly},
    {"--debug -g", kFlag, kCached, kDropped, kHostOnly},
    {"--machine -m", kJoined, kCached, kDropped, kHostOnly, "64"},
    {"--m64 -m64", kFlag, kCached, kDropped, kHostOnly},
    {"--x -x", kValue, kCached, kDropped, "every source is CUDA", "cu"},
    {"--shared -shared", kFlag, kLinkOnly, kDropped, kHostOnly},
    {"--cudart -cudart", kValue, kLinkOnly, kDropped, kHostOnly},
    {"--library -l", kJoined, kLinkOnly, kDropped, kHostOnly},
    {"--library-path -L", kJoined, kLinkOnly, kDropped, kHostOnly},
    {"--linker-options -Xlinker", kValue, kLinkOnly, kDropped, kHostOnly},
    {"-Wall", kFlag, kNotNvccs, kDropped, kHostOnly},
    {"-Wextra", kFlag, kNotNvccs, kDropped, kHostOnly},
    {"-fPIC", kFlag, kNotNvccs, kDropped, kHostOnly},
    {"--forward-unknown-to-host-compiler -forward-unknown-to-host-compiler", kFlag, kCached,
     kDropped, kHostOnly},
    {"--allow-unsupported-compiler -allow-unsupported-compiler", kFlag, kCached, kDropped,
     kHostOnly},
    {"--static-global-template-stub -static-global-template-stub", kValue, kCached, kDropped,
     kHostOnly},
    {"--device-entity-has-hidden-visibility -device-entity-has-hidden-visibility", kValue, kCached,
     kDropped, kHostOnly},
    {"--forward-unknown-to-host-linker -forward-unknown-to-host-linker", kFlag, kCached, kDropped,
     kHostOnly},
    {"--forward-unknown-opts -forward-unknown-opts", kFlag, kCached, kDropped, kHostOnly},
    {"--profile -pg", kFlag, kCached, kDropped, kHostOnly},
    {"--cudadevrt -cudadevrt", kValue, kLinkOnly, kDropped, kHostOnly},
    {"--no-align-double -no-align-double", kFlag, kCached, kDropped, kHostOnly},
    {"--utf-8 -utf-8", kFlag, kCached, kDropped, "sources are read as UTF-8 anyway"},
    {"--compile -c", kFlag, kCached, kDropped, kOwnOutput},
    {"--cubin -cubin", kFlag, kCached, kDropped, kOwnOutput},
    {"--fatbin -fatbin", kFlag, kCached, kDropped, kOwnOutput},
    {"--ptx -ptx", kFlag, kCached, kDropped, kOwnOutput},
    {"--device-w -dw", kFlag, kCached, kDropped, kOwnOutput},
    {"--compress-mode -compress-mode", kValue, kCached, kDropped, kOwnOutput},
    {"--no-compress -no-compress", kFlag, kCached, kDropped, kOwnOutput},
    {"-Xfatbin --fatbin-options", kValue, kCached, kDropped, kOwnOutput},
    {"--concat -concat", kFlag, kCached, kDropped, kOwnOutput},
    {"--prune -prune", kFlag, kCached, kDropped, kOwnOutput},
    {"--nvprune-options -Xnvprune", kValue, kLinkOnly, kDropped, kOwnOutput},
    {"--tilebc -tilebc", kFlag, kCached, kDropped, kOwnOutput},
    {"--tilecubin -tilecubin", kFlag, kCached, kDropped, kOwnOutput},
    {"--tilefatbin -tilefatbin", kFlag, kCached, kDropped, kOwnOutput},
    {"--skip-ptx-semantics-check -skip-ptx-semantics-check", kFlag, kCached, kDropped, kOwnOutput},
    {"--threads -t", kJoined, kCached, kDropped, kOwnSpeed},
    {"--jobserver -jobserver", kFlag, kCached, kDropped, kOwnSpeed},
    {"--objdir-as-tempdir -objtemp", kFlag, kCached, kDropped, kOwnSpeed},
    {"--split-compile-extended -split-compile-extended", kValue, kCached, kDropped, kOwnSpeed},
    {"--pch-verbose -pch-verbose", kValue, kNotNvccs, kDropped, kOwnSpeed},
    {"--pch-messages -pch-messages", kValue, kNotNvccs, kDropped, kOwnSpeed},
    {"--instantiate-templates-in-pch -instantiate-templates-in-pch", kValue, kNotNvccs, kDropped,
     kOwnSpeed},
    {"--split-compile -split-compile", kValue, kCached, kDropped, kOwnSpeed},
    {"--pch -pch", kFlag, kNotNvccs, kDropped, kOwnSpeed},
    {"--no-cache -no-cache", kFlag, kNotNvccs, kDropped, kOwnSpeed},
    {"--modify-stack-limit -modify-stack-limit", kValue, kNotNvccs, kDropped, kOwnSpeed},

    {"--output-file -o", kValue, kCached, kRefused, kNoFiles},
    {"--output-directory -odir", kValue, kCached, kRefused, kNoFiles},
    {"--options-file -optf", kValue, kCached, kRefused, kNoFiles},
    {"--keep -keep --save-temps -save-temps", kFlag, kUncached, kRefused, kNoFiles},
    {"--keep-dir -keep-dir", kValue, kUncached, kRefused, kNoFiles},
    {"--libdevice-directory -ldir", kValue, kUncached, kRefused, kNoFiles},
    {"--create-pch -create-pch", kValue, kNotNvccs, kRefused, kNoFiles},
    {"--use-pch -use-pch", kValue, kNotNvccs, kRefused, kNoFiles},
    {"--pch-dir -pch-dir", kValue, kNotNvccs, kRefused, kNoFiles},
    {"--time -time", kValue, kUncached, kRefused, kNoFiles},
    {"--apply-controls -apply-controls", kValue, kCached, kRefused, kNoFiles},
    {"--fdevice-time-trace -fdevice-time-trace", kValue, kUncached, kRefused, kNoFiles},
    {"--compiler-bindir -ccbin", kValue, kCached, kRefused, kNoPrograms},
    {"--run -run", kFlag, kUncached, kRefused, kNoPrograms},
    {"--preprocess -E", kFlag, kUncached, kRefused, kNoKernel},
    {"--optix-ir -optix-ir", kFlag, kCached, kRefused, kNoKernel},
    {"--fdevice-syntax-only -fdevice-syntax-only", kFlag, kUncached, kRefused, kNoKernel},

    {"--link -link", kFlag, kCached, kUnlisted},
    {"--generate-dependencies -M", kFlag, kCached, kUnlisted},
    {"--generate-nonsystem-dependencies -MM", kFlag, kCached, kUnlisted},
    {"--generate-dependencies-with-compile -MD", kFlag, kCached, kUnlisted},
    {"--generate-nonsystem-dependencies-with-compile -MMD", kFlag, kCached, kUnlisted},
    {"--generate-dependency-targets -MP", kFlag, kCached, kUnlisted},
    {"--gen-opt-lto -gen-opt-lto", kFlag, kCached, kUnlisted},
    {"--relocatable-ptx -reloc-ptx", kFlag, kCached, kUnlisted},
    {"--ltoir -ltoir", kFlag, kCached, kUnlisted},
    {"--compile-as-tools-patch -astoolspatch", kFlag, kCached, kUnlisted},
    {"--dependency-output -MF", kValue, kCached, kUnlisted},
    {"--dependency-target-name -MT", kValue, kCached, kUnlisted},
    {"--cicc-options -Xcicc", kValue, kCached, kUnlisted},
    {"--no-device-link -nodlink", kFlag, kLinkOnly, kUnlisted},
    {"--nvlink-options -Xnvlink", kValue, kLinkOnly, kUnlisted},
    {"--archive-options -Xarchive", kValue, kLinkOnly, kUnlisted},
    {"--archiver-binary -arbin", kValue, kLinkOnly, kUnlisted},
    {"--cuda -cuda --device-link -dlink --lib -lib --run-args -run-args --relocatable-link -r "
     "--host-relocatable-link -host-relocatable-link --host-linker-script -hls "
     "--augment-host-linker-script -aug-hls --target-directory -target-dir "
     "--dont-use-profile -noprof --use-local-env -use-local-env --qpp-config -qpp-config "
     "--force-cl-env-setup -force-cl-env-setup --input-drive-prefix -idp --drive-prefix -dp "
     "--dependency-drive-prefix -ddp --dryrun -dryrun --verbose -v --verbose2 -v2 --help -h "
     "--fdevice-time-trace-granularity -fdevice-time-trace-granularity --version -V "
     "--clean-targets -clean --list-gpu-code -code-ls --list-gpu-arch -arch-ls",
     kFlag, kUncached, kUnlisted},
});

}  // namespace

// A launcher lives too briefly to gain from an index.
const OptionRule* FindRule(std::string_view name) {
  const auto* const found = std::ranges::find_if(
      kRules, [&](const OptionRule& rule) { return !name.empty() && IsOneOf(name, rule.names); });
  return found == kRules.end() ? nullptr : found;
}

std::string_view OptionRule::ShortName(std::string_view spelling) const {
  const std::vector<std::string_view> all = Split(names, " ");
  if (!all[0].starts_with("--")) return all[0];
  const auto found = std::find_if(std::ranges::find(all, spelling), all.end(),
                                  [](std::string_view name) { return !name.starts_with("--"); });
  return found == all.end() ? spelling : *found;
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
  for (size_t i = 0; rules[i].treatment != kUnlisted; ++i) {
    const OptionRule& rule = rules[i];
    names.push_back(Format("`{}`", rule.ShortName(rule.canonical_name())));
    if (rules[i + 1].treatment == rule.treatment && rules[i + 1].note == rule.note) continue;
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
