archd_folder(archd_client_launcher_stages
  FILES plan.cc plan.h runner.cc runner.h signals.cc signals.h slots.cc slots.h
  USES archd_client_launcher_result archd_client_core)
