archd_folder(archd_server_status
  FILES http.cc http.h metrics.cc metrics.h page.cc page.h
  USES archd_server_auth archd_dep_http)
