file(GLOB core_sources CONFIGURE_DEPENDS core/*.cc driver/*.cc)
add_library(archd_client STATIC ${core_sources})
target_link_libraries(archd_client PUBLIC archd_common archd_dep_cuda_headers)

add_library(archd SHARED api/api.cc)
add_library(archd::archd ALIAS archd)
target_include_directories(archd PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/api/include>" "$<INSTALL_INTERFACE:include>")
target_link_libraries(archd PRIVATE archd_client)
target_link_options(archd PRIVATE
  "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map" -Wl,-z,nodelete)
if(NOT SKBUILD)  # A wheel holds no links.
  set_target_properties(archd PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()
archd_self_contained(archd)

file(GLOB doctor_sources CONFIGURE_DEPENDS doctor/*.cc)
add_library(archd_doctor STATIC ${doctor_sources})
target_link_libraries(archd_doctor PUBLIC archd_client archd_dep_archives)

add_library(archd-swap MODULE shim/swap.cc shim/fetch.cc shim/program_image.cc)
target_link_libraries(archd-swap PRIVATE archd_doctor)
target_link_options(archd-swap PRIVATE
  "-Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shim/exports.map" -Wl,-z,nodelete)
archd_self_contained(archd-swap)

add_library(archd-shim MODULE shim/preload.cc)
target_include_directories(archd-shim PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(archd-shim PRIVATE archd_dep_cuda_headers)
target_compile_options(archd-shim PRIVATE -fno-sanitize=all -fno-exceptions)
target_link_options(archd-shim PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc
  -Wl,-Bsymbolic-functions,--exclude-libs,ALL)
add_dependencies(archd-shim archd-swap)

file(GLOB_RECURSE launcher_sources CONFIGURE_DEPENDS launcher/*.cc)
list(FILTER launcher_sources EXCLUDE REGEX "/main\\.cc$")
add_library(archd_launcher STATIC ${launcher_sources})
target_link_libraries(archd_launcher PUBLIC archd_client)
add_executable(archd-nvcc launcher/main.cc)
target_link_libraries(archd-nvcc PRIVATE archd_launcher)
archd_self_contained(archd-nvcc)
add_dependencies(archd-nvcc archctl archd-trace)

file(GLOB cli_sources CONFIGURE_DEPENDS agent/*.cc cli/*.cc)
add_executable(archctl ${cli_sources})
target_link_libraries(archctl PRIVATE archd_doctor archd_launcher archd_dep_grpc)
archd_self_contained(archctl)
add_dependencies(archd archctl)
add_executable(archd::archctl ALIAS archctl)

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  add_subdirectory(examples)
endif()
if(SKBUILD OR ARCHD_TESTS)
  add_subdirectory(python)
endif()

include(cmake/archdKernels.cmake)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(archdConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/archd.pc.in archd.pc @ONLY)

install(TARGETS archd-nvcc DESTINATION bin)
install(TARGETS archd-shim archd-swap DESTINATION lib)
install(TARGETS archctl EXPORT archd DESTINATION bin)
install(TARGETS archd EXPORT archd DESTINATION lib)
install(DIRECTORY api/include/ DESTINATION include)
install(EXPORT archd NAMESPACE archd:: FILE archdTargets.cmake DESTINATION lib/cmake/archd)
install(FILES cmake/archdConfig.cmake cmake/archdKernels.cmake
  "${CMAKE_CURRENT_BINARY_DIR}/archdConfigVersion.cmake" DESTINATION lib/cmake/archd)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/archd.pc" DESTINATION lib/pkgconfig)
install(FILES cli/archctl.bash RENAME archctl DESTINATION share/bash-completion/completions)
