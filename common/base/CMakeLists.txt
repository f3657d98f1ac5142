archd_folder(archd_common_base
  FILES attempt.h field.h buffer.cc buffer.h clock.h codec.h compress.cc compress.h digest.cc digest.h error.h
    files.cc files.h fresh_status.cc fresh_status.h
    locations.cc locations.h log.cc log.h owned.h paths.cc paths.h periodic.h
    pool.h process.cc process.h resources.cc resources.h shared_library.h socket.cc socket.h text.cc
    text.h toml.cc toml.h
  USES archd_dep_basics)
