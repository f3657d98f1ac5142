archd_folder(archd_server_toolkit
  FILES assembler.cc assembler.h identity.cc identity.h layout.cc layout.h sandboxed_executor.h
    toolkit.cc toolkit.h toolkits.cc toolkits.h unwrap.cc unwrap.h workers.cc workers.h
  USES archd_common_wrapper archd_server_worker)
add_dependencies(archd_server_toolkit archd-catch)
