archd_folder(archd_server_resolve
  FILES auditor.cc auditor.h batch_resolution.cc batch_resolution.h distributed_jobs.cc
    distributed_jobs.h jobs.cc jobs.h plan.cc plan.h published_store.cc published_store.h
    purges.cc purges.h resolver.cc resolver.h stored_actions.cc stored_actions.h uploads.cc
    uploads.h warm.cc warm.h
  USES archd_server_compile archd_server_schedule archd_server_status)
