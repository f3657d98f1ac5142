# Every build compiles the fuzz target; only one with libFuzzer can link it.
add_library(archd_fuzz OBJECT fuzz.cc)
target_link_libraries(archd_fuzz PUBLIC archd_client_doctor archd_client_launcher archd_server_daemon)
archd_reuse_standard_headers(archd_fuzz)
if(ARCHD_SANITIZE MATCHES fuzzer)
  add_executable(archd-fuzz)
  target_link_libraries(archd-fuzz PRIVATE archd_fuzz -fsanitize=fuzzer)
endif()
