find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_library(archd_fake_driver SHARED fake_driver/driver.cc fake_driver/images.cc)
target_include_directories(archd_fake_driver PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(archd_fake_driver PUBLIC archd_dep_cuda_headers)
# The toolkit's programs load it too, and have no sanitizer's runtime.
target_compile_options(archd_fake_driver PRIVATE -fno-sanitize=all)
target_link_options(archd_fake_driver PRIVATE -fno-sanitize=all -Wl,-Bsymbolic-functions)
set_target_properties(archd_fake_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fake-driver")

add_library(archd_world STATIC support/world.cc support/wire.cc support/services.cc)
target_link_libraries(archd_world PUBLIC archd_client archd_server archd_dep_grpc)
set_source_files_properties(support/world.cc PROPERTIES COMPILE_DEFINITIONS
  "ARCHD_SOURCE=\"${PROJECT_SOURCE_DIR}\";ARCHD_DEPS=\"${ARCHD_DEPS}\";ARCHD_CUDA=\"${ARCHD_CUDA}\"")

add_executable(archd-peer bench/peer.cc)
target_link_libraries(archd-peer PRIVATE archd archd_client)
archd_self_contained(archd-peer)
add_executable(archd-guest e2e/guest.cc)
target_include_directories(archd-guest PRIVATE "${PROJECT_SOURCE_DIR}/client/api/include")
add_executable(archd-runtime e2e/runtime.cc)
target_link_libraries(archd-runtime PRIVATE archd_fake_driver)
set_target_properties(archd-runtime PROPERTIES ENABLE_EXPORTS ON)
add_executable(archd-restrict e2e/restrict.cc)
target_link_libraries(archd-restrict PRIVATE archd_dep_seccomp)

add_library(archd_fixture STATIC support/fixture.cc support/launching.cc)
target_link_libraries(archd_fixture PUBLIC archd_world GTest::gmock GTest::gtest_main)
add_dependencies(archd_fixture archd_daemon archctl archd-nvcc archd archd-peer archd-guest archd-restrict
  archd-runtime archd-shim archd_fake_driver)

function(archd_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE archd_fixture ${arg_LIBRARIES})
endfunction()

# Tests are code that runs once, so they are not worth optimising.
set(quick -O0 -U_FORTIFY_SOURCE)
file(GLOB unit CONFIGURE_DEPENDS unit/*.cc)
file(GLOB e2e CONFIGURE_DEPENDS e2e/*_test.cc fault/*.cc)
list(FILTER e2e EXCLUDE REGEX library_test)
set(library e2e/library_test.cc e2e/from_c.c)
file(GLOB gpu CONFIGURE_DEPENDS gpu/*.cc)
set_source_files_properties(${unit} ${e2e} ${library} ${gpu} support/fixture.cc
  support/launching.cc PROPERTIES COMPILE_OPTIONS "${quick}")

archd_test_program(unit-test SOURCES ${unit} LIBRARIES archd_doctor archd_proto archd_dep_grpc_server)
archd_test_program(e2e-test SOURCES ${e2e})
# It finds the fake driver beside it, unless LD_LIBRARY_PATH names a real one.
archd_test_program(library-test SOURCES ${library} LIBRARIES archd archd_fake_driver)

# By itself, so that TSan needs no build of the rest.
add_executable(scheduler-test EXCLUDE_FROM_ALL unit/scheduler_test.cc ../server/schedule/scheduler.cc)
target_link_libraries(scheduler-test PRIVATE archd_common GTest::gmock GTest::gtest_main)
archd_test_program(gpu-test SOURCES ${gpu} LIBRARIES archd)

file(GLOB bench CONFIGURE_DEPENDS bench/*.cc)
list(FILTER bench EXCLUDE REGEX peer)
add_executable(archd-bench ${bench})
target_link_libraries(archd-bench PRIVATE archd_world)
add_dependencies(archd-bench archd_daemon archctl archd-nvcc archd-peer archd-restrict archd-shim archd-runtime)

# Every build compiles the fuzz target; only one with libFuzzer can link it.
add_library(archd_fuzz OBJECT fuzz/fuzz.cc)
target_link_libraries(archd_fuzz PUBLIC archd_doctor archd_launcher archd_server)
if(ARCHD_SANITIZE MATCHES fuzzer)
  add_executable(archd-fuzz)
  target_link_libraries(archd-fuzz PRIVATE archd_fuzz -fsanitize=fuzzer)
endif()

function(archd_test name label program filter)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 1500 ENVIRONMENT "${ARGN}"
    FAIL_REGULAR_EXPRESSION "SKIPPED;\\] 0 tests from")
endfunction()

set(long_suites Browser.*:FullDisk.*)
foreach(shard 0 1 2 3)
  archd_test(e2e-${shard} usual e2e-test -${long_suites} GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${shard})
endforeach()
archd_test(unit usual unit-test *)
archd_test(library usual library-test * LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake-driver)
archd_test(browser long e2e-test Browser.*)
archd_test(full-disk long e2e-test FullDisk.*)
archd_test(kills long e2e-test *SeededKills TEST_KILLS=200)
archd_test(load long e2e-test *ThousandClients* TEST_REQUESTS=1000000)
archd_test(libraries long e2e-test *Cuobjdump* TEST_LIBRARY_BYTES=9999999999)
archd_test(seeds long unit-test Collecting.*:Storing.* TEST_SEEDS=60)

function(archd_python_test name)
  add_test(NAME ${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/python/run" "${PROJECT_BINARY_DIR}" ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1500 FAIL_REGULAR_EXPRESSION "[0-9] skipped"
    ENVIRONMENT "TEST_DEPS=${ARCHD_DEPS};TEST_CUDA=${ARCHD_CUDA}")
endfunction()

if(NOT ARCHD_SANITIZE)
  archd_python_test(python -k "not test_docs")
  archd_python_test(docs -k test_docs)
  set_tests_properties(python docs PROPERTIES LABELS usual)
endif()
