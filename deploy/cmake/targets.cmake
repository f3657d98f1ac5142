# The kinds of target that archd is made of.

# Most of a file's compile time would go into these headers, so they are parsed once. The `lint`
# preset leaves them out, and so finds a file that forgot to include one.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cc" CONTENT "")
add_library(archd_standard_headers OBJECT "${PROJECT_BINARY_DIR}/empty.cc")
target_precompile_headers(archd_standard_headers PRIVATE
  <algorithm> <chrono> <condition_variable> <deque> <expected> <filesystem> <format> <functional> <future> <map>
  <memory> <mutex> <optional> <set> <span> <string> <thread> <unordered_map> <unordered_set>
  <variant> <vector>)

function(archd_reuse_standard_headers target)
  target_precompile_headers(${target} REUSE_FROM archd_standard_headers)
endfunction()

function(archd_add_files target scope)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FILES;USES")
  set(sources "$<FILTER:${arg_FILES},EXCLUDE,\\.h$>")
  list(FILTER arg_FILES INCLUDE REGEX "\\.h$")
  target_sources(${target} PRIVATE "${sources}"
    ${scope} FILE_SET HEADERS BASE_DIRS "${PROJECT_SOURCE_DIR}" FILES ${arg_FILES})
  target_link_libraries(${target} ${scope} ${arg_USES})
endfunction()

# archd_folder(TARGET FILES file... USES target...): the library that one source folder makes.
function(archd_folder target)
  add_library(${target} STATIC)
  archd_add_files(${target} PUBLIC ${ARGN})
  archd_reuse_standard_headers(${target})
endfunction()

# archd_program(TARGET FILES file... USES target...)
function(archd_program target)
  add_executable(${target})
  archd_add_files(${target} PRIVATE ${ARGN})
  archd_reuse_standard_headers(${target})
endfunction()

# A library that is loaded into other people's programs, which have no sanitizer's runtime.
function(archd_preloaded target type)
  add_library(${target} ${type} ${ARGN})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${target} PRIVATE -fno-sanitize=all -fno-exceptions)
  target_link_options(${target} PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc)
endfunction()
