archd_folder(archd_common_model
  FILES action.cc action.h digest_table.cc digest_table.h implicit_macros.cc implicit_macros.h
    keys.cc keys.h launch_limits.cc launch_limits.h limits.h option_table.cc option_table.h
    options.cc options.h protocol.h published.h recipe.cc recipe.h record.cc record.h scan.cc
    scan.h source_reader.cc source_reader.h target.cc target.h
  USES archd_common_base)
