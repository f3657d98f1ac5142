add_library(archd-swap MODULE fetch.cc program_image.cc swap.cc)
target_link_libraries(archd-swap PRIVATE archd_client_doctor)
target_link_options(archd-swap PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-z,nodelete)
archd_reuse_standard_headers(archd-swap)

archd_preloaded(archd-shim MODULE preload.cc)
target_link_libraries(archd-shim PRIVATE archd_dep_cuda_headers)
target_link_options(archd-shim PRIVATE LINKER:-Bsymbolic-functions)
add_dependencies(archd-shim archd-swap)

install(TARGETS archd-shim archd-swap DESTINATION lib)
