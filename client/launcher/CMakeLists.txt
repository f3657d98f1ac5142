archd_folder(archd_client_launcher
  FILES compile.cc compile.h nvcc_wrapper.cc nvcc_wrapper.h recall.cc tally.cc tally.h
  USES archd_client_launcher_stages)

archd_program(archd-nvcc FILES main.cc USES archd_client_launcher)
add_dependencies(archd-nvcc archctl archd-catch archd-trace)
install(TARGETS archd-nvcc DESTINATION bin)

add_subdirectory(call)
add_subdirectory(result)
add_subdirectory(stages)
