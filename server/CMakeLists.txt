set(private_libraries "${PROJECT_BINARY_DIR}/lib/archd")

file(REAL_PATH "${ARCHD_NVFATBIN}" nvfatbin)
configure_file("${nvfatbin}" "${private_libraries}/libnvfatbin.so" COPYONLY)

file(GLOB worker_sources CONFIGURE_DEPENDS worker/*.cc)
list(FILTER worker_sources EXCLUDE REGEX "/(main|heap)\\.cc$")
add_library(archd_worker STATIC ${worker_sources})
target_link_libraries(archd_worker PUBLIC archd_common archd_dep_seccomp PRIVATE archd_dep_cuda_headers)

add_executable(archd-worker worker/main.cc worker/heap.cc)
target_link_options(archd-worker PRIVATE -Wl,--export-dynamic-symbol=mmap)
target_link_libraries(archd-worker PRIVATE
  -Wl,--no-as-needed archd-trace -Wl,--as-needed archd_worker)
set_target_properties(archd-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec"
  INSTALL_RPATH "$ORIGIN/../lib/archd" BUILD_WITH_INSTALL_RPATH ON)
archd_self_contained(archd-worker)

file(GLOB core_sources CONFIGURE_DEPENDS
  auth/*.cc compile/*.cc farm/*.cc resolve/*.cc schedule/*.cc status/*.cc store/*.cc toolkit/*.cc)
add_library(archd_server STATIC ${core_sources} daemon/daemon.cc)
target_link_libraries(archd_server PUBLIC archd_worker archd_dep_rocksdb archd_dep_http archd_dep_farm)

add_executable(archd_daemon main.cc daemon/settings.cc rpc/server.cc rpc/service.cc rpc/stream.cc)
target_link_libraries(archd_daemon PRIVATE archd_server archd_proto archd_dep_grpc_server)
set_target_properties(archd_daemon PROPERTIES OUTPUT_NAME archd)
add_dependencies(archd_daemon archd-worker)
archd_self_contained(archd_daemon)

install(TARGETS archd_daemon DESTINATION bin COMPONENT daemon)
install(TARGETS archd-worker DESTINATION libexec COMPONENT daemon)
install(FILES "${private_libraries}/libnvfatbin.so" DESTINATION lib/archd COMPONENT daemon)
