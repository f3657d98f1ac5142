archd_test_program(e2e-test
  FILES access_test.cc bundle_test.cc compiler_choice_test.cc doctor_test.cc executor_test.cc
    front_ends_test.cc
    fast_path_differential_test.cc fast_path_test.cc launcher_checkouts_test.cc
    launcher_differential_test.cc launcher_farm_test.cc launcher_staleness_test.cc
    newest_toolkit_test.cc operations_test.cc sandbox_test.cc setup_test.cc shim_test.cc
    sources_test.cc staleness_test.cc targets_test.cc wrappers_test.cc
  USES archd_client_launcher)

# It finds the fake driver beside it, unless LD_LIBRARY_PATH names a real one.
archd_test_program(library-test FILES from_c.c library_test.cc USES archd archd_fake_driver)
set_source_files_properties(from_c.c PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# Programs that the tests run.
add_executable(archd-guest guest.cc)
target_include_directories(archd-guest PRIVATE "${PROJECT_SOURCE_DIR}/client/api/include")
add_executable(archd-runtime runtime.cc)
target_link_libraries(archd-runtime PRIVATE archd_fake_driver)
set_target_properties(archd-runtime PROPERTIES ENABLE_EXPORTS ON)
add_executable(archd-restrict restrict.cc)
target_link_libraries(archd-restrict PRIVATE archd_dep_seccomp)
