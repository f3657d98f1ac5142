archd_folder(archd_server_toolkit
  FILES identity.cc identity.h layout.cc layout.h toolkit.cc toolkit.h toolkits.cc toolkits.h
    workers.cc workers.h
  USES archd_server_worker)
