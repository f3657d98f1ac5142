archd_folder(archd_server_worker
  FILES back_end.cc execute.cc execute.h heap.h inspect.cc inspect.h job.h link.cc lookups.cc
    lookups.h nvcc.cc nvrtc.cc prefault.cc prefault.h prune.cc prune.h sandbox.cc sandbox.h tools.h
    vocabulary.cc vocabulary.h
  USES archd_common_action archd_dep_seccomp archd_dep_cuda_headers)

archd_program(archd-worker FILES main.cc clock.cc heap.cc USES archd_server_worker)
target_link_libraries(archd-worker PRIVATE "$<LINK_LIBRARY:ALWAYS_NEEDED,archd-trace>")
target_link_options(archd-worker PRIVATE LINKER:--export-dynamic-symbol=mmap,--export-dynamic-symbol=time)
set_target_properties(archd-worker PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec"
  INSTALL_RPATH "$ORIGIN/../lib/archd" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS archd-worker DESTINATION libexec COMPONENT daemon)

set(nvfatbin_copy "${PROJECT_BINARY_DIR}/lib/archd/libnvfatbin.so")
file(REAL_PATH "${ARCHD_NVFATBIN}" nvfatbin)
configure_file("${nvfatbin}" "${nvfatbin_copy}" COPYONLY)
install(FILES "${nvfatbin_copy}" DESTINATION lib/archd COMPONENT daemon)
