# archd_add_kernels(TARGET SOURCES file... [ARCHS gpu...] [NAME symbol] [LINK]
#                   [INCLUDE_DIRECTORIES folder...] [KERNELS name...] [OPTIONS option...])
#
# Embeds the sources, their headers, and ready variants for ARCHS in TARGET, and links it to archd.
# The generated header NAME.h declares NAME, which is TARGET_kernels by default.
cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

function(archd_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "LINK" "NAME" "SOURCES;ARCHS;INCLUDE_DIRECTORIES;KERNELS;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "archd_add_kernels needs SOURCES, and does not know '${arg_UNPARSED_ARGUMENTS}'")
  endif()
  if(NOT arg_NAME)
    set(arg_NAME "${target}_kernels")
  endif()
  string(MAKE_C_IDENTIFIER "${arg_NAME}" name)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/archd-${target}")
  set(bundle "${folder}/${name}.bundle")

  list(TRANSFORM arg_ARCHS PREPEND "--arch=")
  list(TRANSFORM arg_KERNELS PREPEND "--kernel=")
  list(TRANSFORM arg_INCLUDE_DIRECTORIES PREPEND "-I")
  set(more "")
  if(arg_LINK)
    set(more --link)
  endif()
  set(programs archd::archctl)
  if(arg_ARCHS AND TARGET archd_daemon)
    list(APPEND programs archd_daemon)
  endif()
  add_custom_command(OUTPUT "${bundle}"
    COMMAND archd::archctl bundle --sources -o "${bundle}" --depfile "${bundle}.d" ${more}
      ${arg_ARCHS} ${arg_KERNELS} ${arg_INCLUDE_DIRECTORIES} ${arg_SOURCES} -- ${arg_OPTIONS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS ${programs} ${arg_SOURCES} DEPFILE "${bundle}.d"
    COMMENT "Bundling ${name}" VERBATIM)

  set(carrier "${folder}/${name}.c")
  if(CMAKE_CXX_COMPILE_OBJECT)
    set(carrier "${folder}/${name}.cc")
  endif()
  file(CONFIGURE OUTPUT "${folder}/${name}.h" @ONLY CONTENT [[
#pragma once
#ifdef __cplusplus
extern "C" {
#endif
extern const unsigned char @name@[] __attribute__((visibility("hidden")));
#ifdef __cplusplus
}
#endif
]])
  file(CONFIGURE OUTPUT "${carrier}" @ONLY CONTENT [[
#include "@name@.h"
__asm__(".pushsection .rodata\n.globl @name@\n.hidden @name@\n@name@:\n"
        ".incbin \"@bundle@\"\n.popsection\n");
]])
  # A target of its own lets the function be called from another folder than TARGET's.
  add_library(${target}_${name} OBJECT "${carrier}" "${bundle}")
  set_source_files_properties("${carrier}" PROPERTIES OBJECT_DEPENDS "${bundle}")
  # A compiler cache would not see the bundle change, nor link-time optimisation the symbol.
  set_target_properties(${target}_${name} PROPERTIES C_COMPILER_LAUNCHER "" CXX_COMPILER_LAUNCHER "")
  target_compile_options(${target}_${name} PRIVATE -fno-lto)
  target_sources(${target} PRIVATE "$<TARGET_OBJECTS:${target}_${name}>")
  target_include_directories(${target} PRIVATE "${folder}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES archd::archd)
endfunction()

cmake_policy(POP)
