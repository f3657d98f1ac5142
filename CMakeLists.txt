cmake_minimum_required(VERSION 3.25)
project(archd VERSION 0.1.0 LANGUAGES C CXX)

option(ARCHD_TESTS "Build the tests and benchmarks" OFF)
set(ARCHD_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")
set(ARCHD_DEPS "${PROJECT_SOURCE_DIR}/.deps" CACHE PATH "Where deploy/install-deps put its downloads")

include(deploy/cmake/flags.cmake)
include(deploy/cmake/dependencies.cmake)

# The build tree has the layout of an install, so the programs find each other in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(client)
if(ARCHD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
