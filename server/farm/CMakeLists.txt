archd_folder(archd_server_farm
  FILES aws.cc aws.h bucket.cc bucket.h job_board.cc job_board.h ledger.cc ledger.h objects.cc
    objects.h purge_rules.cc purge_rules.h redis.cc redis.h service.cc service.h source_files.cc
    source_files.h sweeper.cc sweeper.h tiers.cc tiers.h
  USES archd_server_store archd_dep_farm)
