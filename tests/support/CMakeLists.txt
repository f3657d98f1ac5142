# What tests and benchmarks share.
archd_folder(archd_world
  FILES eventually.h services.cc services.h wire.cc wire.h world.cc world.h
  USES archd_client_driver archd_server_daemon archd_dep_grpc)
set_source_files_properties(world.cc PROPERTIES COMPILE_DEFINITIONS
  "ARCHD_SOURCE=\"${PROJECT_SOURCE_DIR}\";ARCHD_DEPS=\"${ARCHD_DEPS}\";ARCHD_CUDA=\"${ARCHD_CUDA}\"")

add_library(archd_fixture STATIC)
archd_add_files(archd_fixture PUBLIC FILES fixture.cc fixture.h launching.cc launching.h
  USES archd_world GTest::gmock GTest::gtest_main)
target_compile_options(archd_fixture PRIVATE ${unoptimized})
target_precompile_headers(archd_fixture PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:<filesystem$<ANGLE-R>;<thread$<ANGLE-R>>"
  "$<$<COMPILE_LANGUAGE:CXX>:<gmock/gmock.h$<ANGLE-R>;<nlohmann/json.hpp$<ANGLE-R>>")
add_dependencies(archd_fixture archd_daemon archctl archd-nvcc archd archd-peer archd-guest
  archd-restrict archd-runtime archd-shim archd_fake_driver)
