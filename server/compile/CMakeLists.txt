archd_folder(archd_server_compile
  FILES builder.cc builder.h deferral.cc deferral.h job_folder.cc job_folder.h precompiled.cc
    precompiled.h precompiled_header.cc precompiled_header.h prefix.cc prefix.h rehearsal.cc
    rehearsal.h task.h
  USES archd_server_toolkit)
