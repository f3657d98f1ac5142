archd_folder(archd_client_driver
  FILES driver.cc driver.h module.cc module.h
  USES archd_client_core archd_dep_cuda_headers)
