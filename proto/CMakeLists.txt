# archd encodes its messages itself (common/base/codec.h). The generated code declares the services
# to gRPC, and describes them to its reflection service. The tests check archd's structs against the
# descriptors of both files.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/archd/v1/archd")
set(protoc "${ARCHD_PROTOC}" "--proto_path=${CMAKE_CURRENT_SOURCE_DIR}")
add_custom_command(
  OUTPUT "${generated}.pb.cc" "${generated}.pb.h" "${generated}.grpc.pb.cc" "${generated}.grpc.pb.h"
    descriptors.pb
  COMMAND ${protoc} --cpp_out=. --grpc_out=. "--plugin=protoc-gen-grpc=${ARCHD_GRPC_PLUGIN}"
    archd/v1/archd.proto
  COMMAND ${protoc} --descriptor_set_out=descriptors.pb archd/v1/archd.proto archd/v1/stored.proto
  DEPENDS archd/v1/archd.proto archd/v1/stored.proto
  VERBATIM)
add_custom_target(archd_proto_sources DEPENDS "${generated}.pb.h")

add_library(archd_grpc_services STATIC "${generated}.pb.cc" "${generated}.grpc.pb.cc")
add_dependencies(archd_grpc_services archd_proto_sources)
target_include_directories(archd_grpc_services SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(archd_grpc_services PRIVATE -w)
target_link_libraries(archd_grpc_services PUBLIC archd_dep_grpc_server)
install(FILES archd/v1/archd.proto archd/v1/stored.proto DESTINATION share/archd/proto/archd/v1)
