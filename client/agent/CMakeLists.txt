archd_folder(archd_client_agent
  FILES agent.cc agent.h forwarder.cc forwarder.h private_daemon.cc private_daemon.h
    process_settings.cc process_settings.h replicas.cc replicas.h
  USES archd_client_core archd_dep_grpc)
