#include "server/farm/aws.h"

#include <ini.h>

#include <map>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/process.h"

namespace archd::impl {
namespace {

std::string FirstOf(const Strings& values) {
  for (const std::string& value : values) {
    if (!Trim(value).empty()) return std::string(Trim(value));
  }
  return {};
}

struct Profile {
  std::string name;
  std::map<std::string, std::string> values;

  void Add(const char* variable, const char* usual) {
    const std::string path = FirstOf({GetEnv(variable), GetEnv("HOME") + usual});
    const auto take = [](void* self, const char* section, const char* key, const char* value) {
      auto& profile = *static_cast<Profile*>(self);
      std::string_view heading = Trim(section);
      Consume(heading, "profile ");
      if (Trim(heading) == profile.name) profile.values.try_emplace(Lower(key), value);
      return 1;
    };
    ini_max_line = 16384;  // Session tokens are long.
    ini_allow_multiline = false;
    const auto text = TryReadFile(path);
    if (!text && text.error() != std::errc::no_such_file_or_directory)
      Log(Level::kWarn, "AWS settings not read",
          {{"path", path}, {"cause", std::make_error_code(text.error()).message()}});
    if (const int line = ini_parse_string(text.value_or("").c_str(), take, this))
      Fail(Code::kInvalid, "{}, line {}: that is neither [PROFILE] nor NAME = VALUE", path, line);
  }
};

}  // namespace

AwsSettings AwsSettings::Read() {
  Profile profile{FirstOf({GetEnv("AWS_PROFILE"), "default"})};
  profile.Add("AWS_SHARED_CREDENTIALS_FILE", "/.aws/credentials");
  profile.Add("AWS_CONFIG_FILE", "/.aws/config");
  auto& file = profile.values;
  const bool in_variables = !GetEnv("AWS_ACCESS_KEY_ID").empty();
  const auto credential = [&](const char* variable) {
    return FirstOf({in_variables ? GetEnv(variable) : file[Lower(variable)]});
  };
  AwsSettings settings{
      credential("AWS_ACCESS_KEY_ID"),
      credential("AWS_SECRET_ACCESS_KEY"),
      credential("AWS_SESSION_TOKEN"),
      FirstOf({GetEnv("AWS_REGION"), GetEnv("AWS_DEFAULT_REGION"), file["region"], "us-east-1"}),
      FirstOf({GetEnv("AWS_ENDPOINT_URL_S3"), GetEnv("AWS_ENDPOINT_URL"), file["endpoint_url"]}),
      FirstOf({GetEnv("AWS_CA_BUNDLE"), file["ca_bundle"]})};
  if (settings.key.empty() || settings.secret.empty()) {
    Fail(Code::kInvalid,
         "--s3 needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them "
         "under [{}] in ~/.aws/credentials",
         profile.name);
  }
  return settings;
}

}  // namespace archd::impl
