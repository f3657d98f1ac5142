archd_folder(archd_server_farm
  FILES aws.cc aws.h bucket.cc bucket.h redis_job_queue.cc redis_job_queue.h admin_log.cc admin_log.h objects.cc
    objects.h purge_rules.cc purge_rules.h redis.cc redis.h service.cc service.h source_files.cc
    source_files.h sweeper.cc sweeper.h tiered_store.cc tiered_store.h
  USES archd_server_store archd_dep_farm)
