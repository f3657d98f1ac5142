# archd encodes its messages itself (common/base/codec.h). The generated code describes them to
# gRPC's reflection service, and lets the tests check the two against each other.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/archd/v1/archd.pb")
add_custom_command(
  OUTPUT "${generated}.cc" "${generated}.h"
  COMMAND "${ARCHD_PROTOC}" "--proto_path=${CMAKE_CURRENT_SOURCE_DIR}"
          "--cpp_out=${CMAKE_CURRENT_BINARY_DIR}" archd/v1/archd.proto
  DEPENDS archd/v1/archd.proto
  VERBATIM)
add_custom_target(archd_proto_sources DEPENDS "${generated}.h")
add_library(archd_proto OBJECT "${generated}.cc")
add_dependencies(archd_proto archd_proto_sources)
target_include_directories(archd_proto SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(archd_proto PRIVATE -w)
install(FILES archd/v1/archd.proto DESTINATION share/archd/proto/archd/v1)
