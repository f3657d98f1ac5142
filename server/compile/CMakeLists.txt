archd_folder(archd_server_compile
  FILES builder.cc builder.h late_macros.cc late_macros.h differences.cc differences.h fast_paths.h
    job_folder.cc job_folder.h own_text.cc own_text.h pch_cache.cc pch_cache.h pch_policy.cc pch_policy.h
    precompiled_header.cc precompiled_header.h prefix.cc prefix.h task.h
  USES archd_server_schedule archd_server_toolkit)
