find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# Tests are code that runs once, so they are not worth optimising.
set(unoptimized -O0 -U_FORTIFY_SOURCE)

# archd_test_program(TARGET FILES file... USES target...)
function(archd_test_program target)
  add_executable(${target})
  archd_add_files(${target} PRIVATE ${ARGN} archd_fixture)
  target_compile_options(${target} PRIVATE ${unoptimized})
  target_precompile_headers(${target} REUSE_FROM archd_fixture)
endfunction()

foreach(folder bench e2e e2e/client fake_driver fault fuzz gpu support unit)
  add_subdirectory(${folder})
endforeach()

function(archd_test name label program filter)
  add_test(NAME ${name} COMMAND ${program} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 1500 ENVIRONMENT "${ARGN}"
    FAIL_REGULAR_EXPRESSION "SKIPPED;\\] 0 tests from")
endfunction()

set(mounting_tests FullDisk.*:RemoteFiles.*:Stages.RunSideBySide*)  # They need root.
set(long_suites Browser.*:Upgrade.*:${mounting_tests})
foreach(shard 0 1 2 3)
  archd_test(e2e-${shard} usual e2e-test -${long_suites} GTEST_TOTAL_SHARDS=4 GTEST_SHARD_INDEX=${shard})
endforeach()
archd_test(unit usual unit-test *)
archd_test(library usual library-test * LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake-driver)
archd_test(browser long e2e-test Browser.*)
archd_test(upgrade long e2e-test Upgrade.*)
archd_test(waiters long e2e-test *TenThousandWaiters* TEST_READERS=10000)
archd_test(mounts long e2e-test ${mounting_tests})
archd_test(kills long e2e-test *SeededKills TEST_KILLS=200)
archd_test(load long e2e-test *ThousandClients* TEST_REQUESTS=1000000)
archd_test(libraries long e2e-test *Cuobjdump* TEST_LIBRARY_BYTES=9999999999)
archd_test(edits long e2e-test FastPathDifferential.* TEST_SEEDS=30)
archd_test(seeds long unit-test Collecting.*:Storing.* TEST_SEEDS=60)
if(ARCHD_SANITIZE STREQUAL "thread")
  # Three hundred instrumented clients starve a small machine's daemons until they time out.
  archd_test(daemon-threads threads e2e-test
    Faults.*:FastPath.*:Audit.*:Replicas.*:Access.*:-*ThreeHundredClients*)
  archd_test(unit-threads threads unit-test *Scheduling.*:*Yielding.*)
endif()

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
