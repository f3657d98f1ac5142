archd_folder(archd_server_rpc
  FILES request_log.h server.cc server.h service.cc service.h stream.cc stream.h
  USES archd_server_daemon archd_dep_grpc_server)
