archd_folder(archd_server_schedule
  FILES background_jobs.cc background_jobs.h scheduler.cc scheduler.h
  USES archd_common_model)
