// archctl: the command line.
#include <CLI/CLI.hpp>

#include "client/agent/agent.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/core/relay.h"
#include "common/model/option_table.h"

namespace archd::impl {
namespace {

constexpr const char* kFooter =
    R"(Exit status: 0 done; 1 the answer is no; 2 wrong usage or unreadable input; 3 the daemon
cannot be reached, or refuses.

ARCHD_CONFIG or ARCHD_SERVER names the daemon. With neither, a private one starts when needed.)";

// Declares the commands, and runs the one that is chosen.
class CommandLine {
 public:
  CommandLine() {
    app_.footer(kFooter);
    app_.require_subcommand(1);
    app_.set_version_flag("--version", "archctl " + Version());
    app_.get_formatter()->column_width(30);
    DeclareBuild();
    DeclareBundle();
    DeclareDiagnosis();
    DeclareUpkeep();
    DeclareTokens();
  }

  int Run(int argc, char** argv) {
    if (argc > 1 && argv[1] == std::string_view("--complete"))
      return Complete({argv + 2, argv + argc});
    // What follows "--" is for the compiler, or is a command.
    char** end = std::find(argv, argv + argc, std::string_view("--"));
    if (end != argv + argc) source_.options.assign(end + 1, argv + argc);
    try {
      app_.parse(static_cast<int>(end - argv), argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kWrongUsage;
    }
    return chosen_();
  }

 private:
  CLI::App& Command(CLI::App& parent, const char* name, const char* help,
                    const std::string& examples, const std::function<int()>& run) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.footer(examples.empty() ? "" : "Examples:\n" + examples);
    if (run) command.callback([this, run] { chosen_ = run; });
    return command;
  }

  // A flag takes one value each time it is given, so that files may follow it.
  static CLI::Option* Add(CLI::App& command, const char* name, auto& value, const char* type,
                          const char* help) {
    return command.add_option(name, value, help)
        ->type_name(type)
        ->allow_extra_args(name[0] != '-' && std::is_same_v<decltype(value), Strings&>);
  }
  void AddJson(CLI::App& command) { command.add_flag("--json", json_, "Print JSON"); }

  void AddSourceFlags(CLI::App& command) {
    Add(command, "--arch", source_.architectures, "LIST",
        "sm_90a, compute_90, or 9.0 for what such a device gets");
    Add(command, "--driver", source_.driver, "VERSION",
        "CUDA version of the driver that must load it");
    Add(command, "-I", source_.include_folders, "DIR", "Include folder");
    Add(command, "-D", source_.macros, "NAME=VALUE", "Macro");
    Add(command, "--kernel", source_.kernels, "NAME",
        "Template to instantiate, such as 'scale<float, 4>'");
    Add(command, "--compiler", source_.compiler, "NAME", "auto (the default), nvrtc or nvcc");
    Add(command, "--toolkit", source_.toolkit, "VERSION", "Pin a toolkit: 12 or 12.9");
    Add(command, "--needs", source_.needs, "LIST",
        "What the source needs: sm_80 or newer, or only sm_90a");
    Add(command, "--virtual-arch", source_.virtual_arch, "ARCH",
        "Compile as this, and assemble for each target");
  }

  void DeclareBuild() {
    CLI::App& build =
        Command(app_, "build", "Get kernels compiled, for the visible devices or for --arch",
                "  archctl build saxpy.cu --arch sm_80,sm_90 -o saxpy.fatbin\n"
                "  archctl build scale.cu --kernel 'scale<float, 4>' -- --use_fast_math\n"
                "  archctl build conv.cu --arch sm_61 --block 1024 --shared 64K",
                [this] { return RunBuild(); });
    Add(build, "FILE", build_.files, "", "Sources; compiler options follow --");
    AddSourceFlags(build);
    Add(build, "-o,--output", build_.output, "OUT", "The fatbin, or a folder for several");
    build.add_flag("--link", build_.link, "Link the sources into one module");
    build.add_flag("--resources", build_.resources, "Show each kernel's registers and memory");
    Add(build, "--block", build_.block, "XxYxZ",
        "Check a launch with this block against the limits");
    Add(build, "--grid", build_.grid, "XxYxZ", "...with this grid");
    Add(build, "--cluster", build_.cluster, "XxYxZ", "...with this cluster");
    Add(build, "--shared", build_.shared, "SIZE", "...with this much dynamic shared memory");
    build.add_flag("--options", flag_, "List the compiler options that archd knows");
    AddJson(build);

    CLI::App& explain = Command(app_, "explain", "Say why a source missed the cache, or would now",
                                "  archctl explain\n  archctl explain saxpy.cu",
                                [this] { return Explain(word_, source_, flag_); });
    Add(explain, "FILE", word_, "", "A source; flags left out are those of its last request");
    AddSourceFlags(explain);
    explain.add_flag("--key", flag_, "List the fields of its key");

    Command(app_, "run", "Run a program with the farm's cubins in place of the driver's JIT",
            "  archctl run -- ./app --its-flag\n  archctl run -- python3 train.py",
            [this] { return RunProgram(source_.options); });

    CLI::App& warm = Command(
        app_, "warm", "Prepare binaries, or the recently used sources, for GPUs to come",
        "  archctl warm ./app --arch 9.0,12.0\n  archctl warm --arch sm_100",
        [this] { return words_.empty() ? Warm(source_, within_) : WarmBinaries(words_, source_); });
    Add(warm, "BINARY", words_, "",
        "What `archctl run` will run: programs, libraries, wheels or folders");
    Add(warm, "--arch", source_.architectures, "LIST", "The GPUs' architectures")->required();
    Add(warm, "--driver", source_.driver, "VERSION", "CUDA version of their driver");
    Add(warm, "--within", within_, "TIME", "How recently")->capture_default_str();
  }

  void DeclareBundle() {
    CLI::App& bundle =
        Command(app_, "bundle", "Write kernels to one file, which the library reads with no daemon",
                "  archctl bundle saxpy.cu --arch 8.6,9.0 -o app.bundle\n"
                "  archctl bundle -o app.bundle --run -- ./app --self-test",
                [this] {
                  bundle_.source = source_;
                  return WriteBundle(bundle_);
                });
    Add(bundle, "FILE", bundle_.files, "", "Sources; compiler options follow --");
    AddSourceFlags(bundle);
    Add(bundle, "-o,--output", bundle_.output, "OUT", "The bundle")->required();
    bundle.add_flag("--link", bundle_.link, "Link the sources into one module");
    bundle.add_flag("--run", bundle_.run, "Take all that the command after -- loads");
    CLI::Option* sources = bundle.add_flag("--sources", bundle_.sources,
                                           "Also take the sources and headers, for embedding");
    Add(bundle, "--depfile", bundle_.depfile, "FILE", "...and list those for make")->needs(sources);
  }

  // The commands or flags that may stand for the last of `words`.
  int Complete(const Strings& words) {
    const CLI::App* command = &app_;
    for (const std::string& word : std::span(words).first(std::max<size_t>(words.size(), 1) - 1)) {
      if (word == "--") return kDone;
      const auto named =
          command->get_subcommands([&](const CLI::App* sub) { return sub->get_name() == word; });
      if (!named.empty()) command = named[0];
    }
    for (const CLI::App* sub : command->get_subcommands({})) Print(sub->get_name() + "\n");
    if (words.empty() || !words.back().starts_with('-')) return kDone;
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) Print(Format("--{}\n", name));
    }
    return kDone;
  }

  int RunBuild() {
    if (flag_) {
      Print(DescribeOptions());
      return kDone;
    }
    if (build_.files.empty())
      Fail(Code::kInvalid, "name a source file; `archctl build --help` has examples");
    build_.source = source_;
    build_.json = json_;
    return Build(build_);
  }

  void DeclareDiagnosis() {
    CLI::App& device = Command(app_, "device", "Show the visible devices, or look up a GPU by name",
                               "  archctl device\n  archctl device 'Quadro RTX 4000'",
                               [this] { return ShowDevices(Join(words_, " "), json_); });
    Add(device, "NAME", words_, "", "A GPU's name");
    AddJson(device);

    CLI::App& doctor =
        Command(app_, "doctor",
                "Say whether a binary runs on a GPU and how to fix it, or check this machine",
                "  archctl doctor ./app\n  archctl doctor torch.whl --gpu 'GTX 1080 Ti' --driver "
                "12.4\n  archctl doctor",
                [this] {
                  doctor_.json = json_;
                  return Doctor(doctor_);
                });
    Add(doctor, "BINARY", doctor_.paths, "",
        "Programs, libraries, objects, archives, fatbins, cubins, PTX, wheels or folders");
    Add(doctor, "--arch", doctor_.architectures, "LIST",
        "Judge for these, not for the visible devices");
    Add(doctor, "--gpu", doctor_.gpus, "NAME", "Judge for this GPU");
    Add(doctor, "--driver", doctor_.driver, "VERSION", "Judge for this driver: 12.4 or 550.54");
    doctor.add_flag("--all", doctor_.all, "List every file and kernel");
    AddJson(doctor);
  }

  void DeclareUpkeep() {
    CLI::App& stats = Command(app_, "stats", "Show the counters of the daemon and of archd-nvcc",
                              "  archctl stats --zero && make && archctl stats",
                              [this] { return ShowStats(json_, flag_); });
    stats.add_flag("--zero", flag_, "Only set archd-nvcc's counters on this machine to zero");
    AddJson(stats);
    Command(app_, "stop", "End the private daemon", "  archctl stop", Stop);
    CLI::App& cache = Command(app_, "cache", "Show or clear the local cache",
                              "  archctl cache\n  archctl cache clear",
                              [this] { return ShowCache(word_ == "clear", json_); });
    Add(cache, "ACTION", word_, "", "")->check(CLI::IsMember({"show", "clear"}));
    AddJson(cache);

    CLI::App& purge =
        Command(app_, "purge", "Delete from the daemon's store what matches every flag given",
                "  archctl purge --source saxpy.cu\n  archctl purge --namespace pr",
                [this] { return Purge(purge_); });
    Add(purge, "--source", purge_.source, "NAME", "Variants of sources with this file name");
    Add(purge, "--toolkit", purge_.toolkit, "VERSION", "Variants built by this toolkit");
    Add(purge, "--namespace", purge_.name_space, "NAME", "All of a namespace");
    Add(purge, "--token", purge_.token, "NAME", "All that a token sent or had built");
  }

  void DeclareTokens() {
    CLI::App& token =
        *Command(app_, "token", "Manage who may use the daemon", "", nullptr).require_subcommand(1);
    CLI::App& create = Command(token, "create", "Print a client's configuration, with a new token",
                               "  archctl token create fleet --role build > client.toml\n"
                               "  archctl token create forks --role build --namespace pr --parent "
                               "default --quota-bytes 2G",
                               [this] { return CreateToken(token_); });
    Add(create, "NAME", token_.name, "", "For lists and logs")->required();
    Add(create, "--role", token_.role, "ROLE", "read, build, publish or admin")->required();
    Add(create, "--expires", token_.expires, "TIME", "Lifetime, such as 30d");
    Add(create, "--namespace", token_.name_space, "NAME", "Default: your own");
    Add(create, "--parent", token_.parent, "NAME", "A namespace whose results this one may read");
    Add(create, "--quota-bytes", token_.quota_bytes, "SIZE", "Most that the namespace stores");
    Add(create, "--quota-jobs", token_.quota_jobs, "N", "Most compiles that it runs at once");
    Add(create, "--address", token_.address, "HOST:PORT", "How the client reaches the daemon");
    AddJson(Command(token, "list", "List the tokens", "  archctl token list --json",
                    [this] { return ListTokens(json_); }));
    Add(Command(token, "revoke", "Revoke a token", "  archctl token revoke fleet",
                [this] { return RevokeToken(word_); }),
        "NAME", word_, "", "")
        ->required();
  }

  CLI::App app_{"Gets CUDA kernels from archd, and says why binaries do not run.", "archctl"};
  std::function<int()> chosen_;
  SourceFlags source_;
  BuildFlags build_;
  BundleFlags bundle_;
  DoctorFlags doctor_;
  TokenFlags token_;
  PurgeFlags purge_;
  std::string within_ = "30d";
  std::string word_;
  Strings words_;
  bool flag_ = false;
  bool json_ = false;
};

}  // namespace

}  // namespace archd::impl

int main(int argc, char** argv) {
  using namespace archd::impl;
  if (argc == 2 && argv[1] == std::string_view(kAgentCommand)) RunAgent();
  try {
    return CommandLine().Run(argc, argv);
  } catch (const std::exception& error) {
    Note(Format("archctl: {}", error.what()));
    return ExitStatusOf(AsError(error).code());
  }
}
