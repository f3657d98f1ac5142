archd_folder(archd_client_launcher
  FILES compile.cc compile.h nvcc_wrapper.cc nvcc_wrapper.h recall.cc tally.cc tally.h
  USES archd_client_launcher_stages)

archd_program(archd-nvcc FILES main.cc USES archd_client_launcher)
# GCC would add libm, which no code here calls, and which takes a thirtieth of a hit to load.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT ARCHD_SANITIZE)
  target_link_options(archd-nvcc PRIVATE -nostdlib++)
  set(CMAKE_CXX_STANDARD_LIBRARIES -l:libstdc++.a)
endif()
add_dependencies(archd-nvcc archctl archd-catch archd-trace)
install(TARGETS archd-nvcc DESTINATION bin)

add_subdirectory(call)
add_subdirectory(result)
add_subdirectory(stages)
