archd_folder(archd_client_launcher_call
  FILES arguments.cc arguments.h compilers.cc compilers.h host_options.cc host_options.h
    host_wrapper.cc host_wrapper.h nvcc_call.cc nvcc_call.h path_remapper.cc path_remapper.h
    uncached.cc uncached.h words.cc words.h
  USES archd_common_image archd_common_wrapper)
