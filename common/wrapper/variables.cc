#include "common/wrapper/variables.h"

#include <algorithm>

namespace archd::impl {
namespace {

constexpr std::string_view kNames =
    "INCLUDES SYSTEM_INCLUDES CUDAFE_FLAGS PTXAS_FLAGS OCG_FLAGS NVVM_FLAGS NVASM_FLAGS"
    " LLVMC_FLAGS LLVMDIS_FLAGS compiler-bindir GCC_EXEC_PREFIX COMPILER_PATH GCC_COMPARE_DEBUG"
    " GCC_EXTRA_DIAGNOSTIC_OUTPUT GCC_COLORS DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES"
    " SOURCE_DATE_EPOCH CCC_OVERRIDE_OPTIONS EDG_BASE EDG_MODULES_PATH USR_INCLUDE"
    " NV_NVVM_VERSION NVVMCCWIZ NVVM_IR_VER_CHK LLVM_OVERRIDE_PRODUCER";

}  // namespace

Strings CompilerVariables(const Strings& environment) {
  Strings variables;
  for (const std::string_view variable : environment) {
    const std::string_view name = variable.substr(0, variable.find('='));
    if (name.starts_with("NVCC_") || IsOneOf(name, kNames) ||
        std::ranges::contains(kIncludePathVariables, name))
      variables.emplace_back(variable);
  }
  std::ranges::sort(variables);
  return variables;
}

Strings StageVariables(const Strings& environment) {
  Strings variables = CompilerVariables(environment);
  std::erase_if(variables, [](std::string_view variable) {
    const std::string_view name = variable.substr(0, variable.find('='));
    return variable.ends_with("_FLAGS=") || std::ranges::contains(kIncludePathVariables, name) ||
           IsOneOf(name,
                   "INCLUDES SYSTEM_INCLUDES NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVCC_CCBIN");
  });
  return variables;
}

}  // namespace archd::impl
