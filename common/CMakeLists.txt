file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/tracer\\.cc$")
add_library(archd_common STATIC ${sources})
target_include_directories(archd_common PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(archd_common PUBLIC archd_dep_basics)

add_library(archd-trace SHARED trace/tracer.cc)
target_include_directories(archd-trace PRIVATE "${PROJECT_SOURCE_DIR}")
# It is loaded into compilers, which have no sanitizer's runtime.
target_compile_options(archd-trace PRIVATE -fno-sanitize=all -fno-exceptions)
target_link_options(archd-trace PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL)
set_target_properties(archd-trace PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/archd")
install(TARGETS archd-trace DESTINATION lib/archd)
