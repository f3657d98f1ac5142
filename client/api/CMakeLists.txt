add_library(archd SHARED api.cc)
add_library(archd::archd ALIAS archd)
target_sources(archd PUBLIC FILE_SET HEADERS BASE_DIRS include
  FILES include/archd/archd.h include/archd/archd.hpp)
target_link_libraries(archd PRIVATE archd_client_driver)
target_link_options(archd PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" LINKER:-z,nodelete)
if(NOT SKBUILD)  # A wheel holds no links.
  set_target_properties(archd PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()
add_dependencies(archd archctl)

# INCLUDES serves users whose CMake is older than 3.23, and does not read file sets.
install(TARGETS archd EXPORT archd DESTINATION lib
  FILE_SET HEADERS DESTINATION include INCLUDES DESTINATION include)
