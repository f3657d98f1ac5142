add_library(archd_fake_driver SHARED driver.cc images.cc)
target_include_directories(archd_fake_driver PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(archd_fake_driver PUBLIC archd_dep_cuda_headers)
# The toolkit's programs load it too, and have no sanitizer's runtime.
target_compile_options(archd_fake_driver PRIVATE -fno-sanitize=all)
target_link_options(archd_fake_driver PRIVATE -fno-sanitize=all LINKER:-Bsymbolic-functions)
set_target_properties(archd_fake_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/fake-driver")
