archd_folder(archd_server_auth
  FILES certificate.cc certificate.h tokens.cc tokens.h
  USES archd_server_farm)
