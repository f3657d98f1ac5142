# The distribution's libraries, as static archives, and the few CUDA headers that the build needs.
# deploy/install-deps provides all of them.

if(ARCHD_FETCH)
  execute_process(COMMAND "${PROJECT_SOURCE_DIR}/deploy/install-deps" --into "${ARCHD_DEPS}"
    COMMAND_ERROR_IS_FATAL ANY)
endif()
# Packages that were unpacked, not installed.
set(unpacked "${ARCHD_DEPS}/debian/usr")
if(EXISTS "${unpacked}")
  list(APPEND CMAKE_PREFIX_PATH "${unpacked}")
  include_directories(SYSTEM "${unpacked}/include" "${unpacked}/include/${CMAKE_LIBRARY_ARCHITECTURE}")
endif()

find_package(PkgConfig REQUIRED)

function(archd_require variable what)
  if(NOT ${variable})
    message(FATAL_ERROR "${what} is missing. Run deploy/install-deps.")
  endif()
endfunction()

# Debian's CMake packages name the shared libraries, so these come from pkg-config.
function(archd_static_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PACKAGES;LIBRARIES")
  set(names ${arg_LIBRARIES})
  if(arg_PACKAGES)
    pkg_check_modules(${target} QUIET ${arg_PACKAGES})
    archd_require(${target}_FOUND "${arg_PACKAGES}")
    list(APPEND names ${${target}_STATIC_LIBRARIES})
  endif()
  list(REMOVE_DUPLICATES names)
  list(REMOVE_ITEM names dl m pthread rt atomic)
  set(archives "")
  foreach(name IN LISTS names)
    find_library(ARCHD_ARCHIVE_${name} "lib${name}.a" HINTS ${${target}_STATIC_LIBRARY_DIRS})
    mark_as_advanced(ARCHD_ARCHIVE_${name})
    archd_require(ARCHD_ARCHIVE_${name} "lib${name}.a")
    list(APPEND archives "${ARCHD_ARCHIVE_${name}}")
  endforeach()
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE "$<LINK_GROUP:RESCAN,${archives}>")
endfunction()

archd_static_library(archd_dep_basics LIBRARIES crypto zstd lz4 xxhash)
archd_static_library(archd_dep_grpc PACKAGES grpc++)
archd_static_library(archd_dep_grpc_server PACKAGES grpc++ LIBRARIES grpc++_reflection protobuf)
foreach(target archd_dep_grpc archd_dep_grpc_server)
  # Debian's Abseil includes <ciso646>, which answers with a #warning.
  target_compile_options(${target} INTERFACE "$<$<CXX_COMPILER_ID:GNU>:-Wno-cpp>")
endforeach()
archd_static_library(archd_dep_rocksdb LIBRARIES rocksdb snappy lz4 zstd bz2 z)
archd_static_library(archd_dep_seccomp LIBRARIES seccomp)
archd_static_library(archd_dep_archives LIBRARIES minizip z)
archd_static_library(archd_dep_http LIBRARIES event_extra event_core event_openssl event_pthreads ssl crypto)

# hiredis has TLS from 1.0 on, as in Ubuntu 24.04.
find_library(ARCHD_ARCHIVE_hiredis_ssl libhiredis_ssl.a)
if(ARCHD_ARCHIVE_hiredis_ssl)
  archd_static_library(archd_dep_farm LIBRARIES inih pugixml hiredis hiredis_ssl ssl crypto)
else()
  archd_static_library(archd_dep_farm LIBRARIES inih pugixml hiredis)
endif()
target_compile_definitions(archd_dep_farm INTERFACE ARCHD_REDIS_TLS=$<BOOL:${ARCHD_ARCHIVE_hiredis_ssl}>)

find_program(ARCHD_PROTOC protoc)
archd_require(ARCHD_PROTOC protoc)
find_program(ARCHD_GRPC_PLUGIN grpc_cpp_plugin)
archd_require(ARCHD_GRPC_PLUGIN grpc_cpp_plugin)

find_program(ARCHD_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda "${ARCHD_DEPS}/cuda" PATH_SUFFIXES bin)
if(ARCHD_TESTS AND EXISTS "${ARCHD_DEPS}/cuda-13.0")  # It is there if the machine's is another.
  set(ARCHD_NVCC "${ARCHD_DEPS}/cuda-13.0/bin/nvcc")
elseif(ARCHD_TESTS)
  archd_require(ARCHD_NVCC "A CUDA toolkit")
endif()
# It may be a script, so the real one is asked where it is.
execute_process(COMMAND "${ARCHD_NVCC}" --dryrun -E -x cu /dev/null ERROR_VARIABLE listing OUTPUT_QUIET)
if(listing MATCHES "#\\$ _HERE_=([^\n]*)")
  file(REAL_PATH "${CMAKE_MATCH_1}/.." ARCHD_CUDA)
endif()

add_library(archd_dep_cuda_headers INTERFACE)
foreach(header cuda.h nvrtc.h nvJitLink.h nvFatbin.h)
  find_path(ARCHD_FOLDER_${header} ${header} NO_DEFAULT_PATH
    PATHS "${ARCHD_CUDA}" "${ARCHD_DEPS}/cuda-parts/nvidia/cu13"
    PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  archd_require(ARCHD_FOLDER_${header} ${header})
  target_include_directories(archd_dep_cuda_headers SYSTEM INTERFACE "${ARCHD_FOLDER_${header}}")
endforeach()

# Installed with the daemon, for toolkits that come without it.
find_file(ARCHD_NVFATBIN NAMES libnvfatbin.so.13 libnvfatbin.so.12 NO_DEFAULT_PATH
  PATHS "${ARCHD_DEPS}/cuda-parts/nvidia/cu13" "${ARCHD_CUDA}" PATH_SUFFIXES lib lib64)
archd_require(ARCHD_NVFATBIN nvFatbin)
