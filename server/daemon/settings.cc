#include "server/daemon/settings.h"

#include <CLI/CLI.hpp>

#include "common/base/files.h"
#include "common/base/locations.h"
#include "common/base/resources.h"
#include "common/base/toml.h"

namespace archd::impl {
namespace {

constexpr const char* kExamples = R"(Examples:
  archd                                                  serve this user on a Unix socket
  archd --listen 0.0.0.0:7433 --store /var/lib/archd     serve a team, with TLS and tokens
  archd --toolkit /usr/local/cuda --toolkit /opt/cuda-12.9 --http 7434
  archd --listen 0.0.0.0:7433 --s3 s3://kernels --redis redis://queue   be one of several replicas)";

// Each key of the file is a flag's name. A flag on the command line wins.
void ApplyFile(const std::string& path, CLI::App& app) {
  for (const auto& [key, values] : ReadSettings(path)) {
    CLI::Option* option = app.get_option_no_throw("--" + ReplaceAll(key, "_", "-"));
    if (option == nullptr || key == "config" || key == "help" || key == "version") {
      Fail(Code::kInvalid, "{}: there is no setting '{}'; `archd --help` lists them", path, key);
    }
    if (option->count() != 0 || values.empty()) continue;
    option->add_result(values);
    option->run_callback();
  }
}

std::vector<ToolkitSource> Toolkits(const Strings& folders, const Strings& host_compilers) {
  std::vector<ToolkitSource> toolkits;
  for (const std::string& folder : folders) {
    if (!IsFolder(folder)) Fail(Code::kInvalid, "--toolkit {}: there is no such folder", folder);
    toolkits.push_back({AbsolutePath(folder), "--toolkit"});
  }
  if (folders.empty()) toolkits = DefaultToolkits();
  for (const std::string& choice : host_compilers) {
    const size_t equals = choice.rfind('=');
    const bool for_all = equals == std::string::npos;
    bool used = for_all;
    for (ToolkitSource& toolkit : toolkits) {
      if (for_all ? !toolkit.host_compiler.empty()
                  : RealPath(toolkit.folder) != RealPath(choice.substr(0, equals)))
        continue;
      toolkit.host_compiler = choice.substr(equals + 1);
      used = true;
    }
    if (!used)
      Fail(Code::kInvalid, "--host-compiler {}: that folder is not one of the toolkits", choice);
  }
  return toolkits;
}

}  // namespace

std::variant<Settings, int> ParseSettings(int argc, char** argv) {
  Settings settings{.jobs = AvailableCores()};
  Strings toolkits;
  Strings host_compilers;
  std::string config;
  std::string size = "20G";
  std::string precompiled = "2G";
  Strings disabled_paths;
  std::string job_time = "20m";
  std::string job_memory = "16G";
  uint32_t nice = 19;
  std::string proxy_role = "build";
  std::string drain = "5m";
  std::string idle = "0";

  CLI::App app("Compiles CUDA kernels for the devices that ask, and caches them.", "archd");
  app.footer(kExamples);
  app.get_formatter()->column_width(34);
  app.set_version_flag("--version", "archd " + Version());
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type);
  };
  add("--config", config, "FILE", "TOML file whose keys are these flags' names");
  add("--listen", settings.listen, "ADDRESS", "unix:PATH or HOST:PORT; TCP uses TLS and tokens");
  add("--store", settings.store, "DIR",
      "Cache, tokens and certificate (default: in the user's cache folder)");
  add("--max-size", size, "SIZE", "Size of the cache")->capture_default_str();
  add("--toolkit", toolkits, "DIR",
      "A CUDA toolkit (default: CUDA_HOME, and those of install-toolkit)");
  add("--host-compiler", host_compilers, "[DIR=]PATH",
      "nvcc's host compiler, for one toolkit or for all");
  add("--jobs", settings.jobs, "N", "Compiles at once (default: the cores)")
      ->check(CLI::Range(1U, 4096U).description(""));
  add("--queue", settings.queue_length, "N", "Jobs that one client may have waiting")
      ->capture_default_str();
  add("--job-time", job_time, "TIME", "Longest run of a compiler")->capture_default_str();
  add("--job-memory", job_memory, "SIZE", "Most memory of one compile")->capture_default_str();
  add("--job-nice", nice, "N", "Nice value of compiles, so that hits go first")
      ->check(CLI::Range(0U, 19U).description(""))
      ->capture_default_str();
  add("--precompiled-size", precompiled, "SIZE", "Scratch disk for precompiled headers; 0 for none")
      ->capture_default_str();
  add("--no-fast-path", disabled_paths, "NAME",
      "Do without precompiled-headers, late-macros or pruning")
      ->check(CLI::IsMember(Strings(kFastPathNames.begin(), kFastPathNames.end())).description(""));
  add("--audit-every", settings.audit_every, "N",
      "When idle, check one compile in N against a plain one; 0 for none")
      ->capture_default_str();
  add("--s3", settings.s3, "URL",
      "A bucket that replicas share: s3://BUCKET or http[s]://HOST:PORT/BUCKET");
  add("--redis", settings.redis, "URL",
      "With --s3, to share jobs: redis://[[USER]:PASSWORD@]HOST[:PORT]")
      ->envname("ARCHD_REDIS");
  add("--http", settings.http, "[HOST:]PORT",
      "Status page and metrics; on loopback unless HOST says otherwise");
  add("--tls-cert", settings.tls_certificate, "FILE",
      "Your certificate chain (default: one made on first start)");
  add("--tls-key", settings.tls_key, "FILE", "Its key");
  add("--tls-ca", settings.tls_authority, "FILE",
      "What clients should trust it by (default: their system's roots)");
  add("--advertise", settings.advertise, "HOST:PORT,...",
      "The addresses to write into clients' files");
  app.add_flag("--trusted-proxy", settings.trusted_proxy,
               "No TLS, and no token needed to build: a proxy sees to both");
  add("--proxy-role", proxy_role, "ROLE",
      "What --trusted-proxy grants without a token: read, build or publish")
      ->check(CLI::IsMember({"read", "build", "publish"}).description(""))
      ->capture_default_str();
  add("--drain", drain, "TIME", "How long SIGTERM waits for calls to finish")
      ->capture_default_str();
  add("--idle-exit", idle, "TIME", "Exit after this long without a call");
  try {
    app.parse(argc, argv);
    if (!config.empty()) ApplyFile(config, app);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (settings.tls_certificate.empty() != settings.tls_key.empty())
    Fail(Code::kInvalid, "--tls-cert and --tls-key go together");
  if (!settings.redis.empty() && settings.s3.empty())
    Fail(Code::kInvalid, "--redis needs --s3: sources and results travel through the bucket");
  settings.proxy_role =
      static_cast<Role>(std::ranges::find(kRoleNames, proxy_role) - kRoleNames.begin());
  settings.toolkits = Toolkits(toolkits, host_compilers);
  for (const std::string& name : disabled_paths)
    settings.fast_paths.reset(std::ranges::find(kFastPathNames, name) - kFastPathNames.begin());
  settings.max_bytes = ParseSize(size);
  settings.precompiled_bytes = ParseSize(precompiled);
  settings.job_limits = {ParseSeconds(job_time), ParseSize(job_memory), nice};
  settings.drain_seconds = ParseSeconds(drain);
  settings.idle_seconds = ParseSeconds(idle);
  if (settings.max_bytes == 0 || settings.job_limits.seconds == 0 ||
      settings.job_limits.memory_bytes == 0) {
    Fail(Code::kInvalid, "--max-size, --job-time and --job-memory must be more than 0");
  }
  return settings;
}

}  // namespace archd::impl
