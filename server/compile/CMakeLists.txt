archd_folder(archd_server_compile
  FILES builder.cc builder.h deferral.cc deferral.h differences.cc differences.h fast_paths.h
    job_folder.cc job_folder.h own_text.cc own_text.h precompiled.cc precompiled.h
    precompiled_header.cc precompiled_header.h prefix.cc prefix.h task.h
  USES archd_server_toolkit)
