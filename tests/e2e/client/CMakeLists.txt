target_sources(e2e-test
  PRIVATE cache_age_test.cc caching_mount.cc local_cache_test.cc private_daemon_test.cc
    remote_files_test.cc
  PRIVATE FILE_SET HEADERS FILES cache_age.h caching_mount.h)
