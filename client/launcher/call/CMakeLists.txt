archd_folder(archd_client_launcher_call
  FILES arguments.cc arguments.h call.cc call.h compilers.cc compilers.h digest_table.cc
    digest_table.h host_options.cc host_options.h host_wrapper.cc host_wrapper.h
    places.cc places.h uncached.h words.cc words.h
  USES archd_common_image archd_common_wrapper)
