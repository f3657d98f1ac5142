# The example allocates device memory through the driver API, so unlike the library it links to the
# driver. A toolkit's stub serves for that; NVIDIA's wheels have none.
find_library(ARCHD_DRIVER NAMES cuda libcuda.so.1
  HINTS "${ARCHD_CUDA}" PATH_SUFFIXES lib/stubs lib64/stubs targets/${CMAKE_SYSTEM_PROCESSOR}-linux/lib/stubs)
if(ARCHD_DRIVER)
  add_executable(archd-example example.cc)
  target_link_libraries(archd-example PRIVATE archd::archd archd_dep_cuda_headers "${ARCHD_DRIVER}")
  set_target_properties(archd-example PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec"
    INSTALL_RPATH "$ORIGIN/../lib" BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS archd-example DESTINATION libexec)
endif()
install(DIRECTORY kernels DESTINATION share/archd/examples)
install(FILES example.cc DESTINATION share/archd/examples)
