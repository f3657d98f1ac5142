archd_folder(archd_server_rpc
  FILES replies.cc replies.h request_log.h server.cc server.h service.cc service.h transport.cc transport.h
  USES archd_server_daemon archd_grpc_services)
