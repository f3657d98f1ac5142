archd_folder(archd_server_store
  FILES state_records.h crash_guard.cc crash_guard.h database.cc database.h disk.cc disk.h state.cc state.h
    store.cc store.h
  USES archd_common_model archd_dep_rocksdb)
