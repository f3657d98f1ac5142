archd_test_program(unit-test
  FILES format_test.cc golden.h layers_test.cc names_test.cc options_test.cc recipes_test.cc
    resources_test.cc scan_test.cc scheduler_test.cc socket_test.cc store_test.cc stored_records_test.cc
    target_test.cc
  USES archd_client_doctor archd_client_launcher archd_dep_grpc_server)
add_dependencies(unit-test archd_proto_sources)
