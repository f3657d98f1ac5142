archd_test_program(unit-test
  FILES format_test.cc layers_test.cc names_test.cc options_test.cc
    resources_test.cc scan_test.cc scheduler_test.cc socket_test.cc store_test.cc target_test.cc
  USES archd_client_doctor archd_client_launcher archd_proto archd_dep_grpc_server)

# By itself, so that TSan needs no build of the rest.
add_executable(scheduler-test EXCLUDE_FROM_ALL scheduler_test.cc)
target_link_libraries(scheduler-test PRIVATE archd_server_schedule GTest::gmock GTest::gtest_main)
