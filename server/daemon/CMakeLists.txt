archd_folder(archd_server_daemon
  FILES daemon.cc daemon.h settings.cc settings.h
  USES archd_server_resolve)
