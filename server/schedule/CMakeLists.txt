archd_folder(archd_server_schedule
  FILES scheduler.cc scheduler.h
  USES archd_common_model)
