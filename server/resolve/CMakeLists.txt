archd_folder(archd_server_resolve
  FILES batch_resolution.cc batch_resolution.h auditor.cc auditor.h published_store.cc published_store.h jobs.cc jobs.h plan.cc plan.h purges.cc
    purges.h resolver.cc resolver.h distributed_jobs.cc distributed_jobs.h uploads.cc uploads.h warm.cc warm.h
  USES archd_server_compile archd_server_schedule archd_server_status)
