archd_folder(archd_client_launcher
  FILES compile.cc compile.h lookup.cc nvcc_wrapper.cc nvcc_wrapper.h
  USES archd_client_launcher_stages)

archd_program(archd-nvcc FILES main.cc USES archd_client_launcher)
# Loading the shared libm would take a thirtieth of a hit, and std::format needs two tiny functions.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT ARCHD_SANITIZE)
  target_link_options(archd-nvcc PRIVATE -nostdlib++)
  set(CMAKE_CXX_STANDARD_LIBRARIES "-l:libstdc++.a -l:libm.a")
endif()
add_dependencies(archd-nvcc archctl archd-catch archd-trace)
install(TARGETS archd-nvcc DESTINATION bin)

add_subdirectory(call)
add_subdirectory(result)
add_subdirectory(stages)
