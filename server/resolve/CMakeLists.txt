archd_folder(archd_server_resolve
  FILES auditor.cc auditor.h exchange.cc exchange.h jobs.cc jobs.h plan.cc plan.h purges.cc
    purges.h resolver.cc resolver.h teamwork.cc teamwork.h uploads.cc uploads.h warm.cc warm.h
  USES archd_server_compile archd_server_schedule archd_server_status)
