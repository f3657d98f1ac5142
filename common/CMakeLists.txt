file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(archd_common STATIC ${sources})
target_include_directories(archd_common PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(archd_common PUBLIC archd_dep_basics)
