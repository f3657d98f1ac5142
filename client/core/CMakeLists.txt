archd_folder(archd_client_core
  FILES batch.cc batch.h bundle.cc bundle.h cache_folders.cc cache_folders.h config.cc config.h
    connection.cc connection.h counters.cc counters.h differences.cc differences.h disk.cc disk.h
    epoch_check.cc epoch_check.h epoch_file.cc epoch_file.h exchange.cc explain.cc explain.h
    headers.cc headers.h input.cc input.h journal.cc journal.h local_cache.cc local_cache.h
    page_log.cc page_log.h published.cc published.h relay.h request.h resolution.cc resolution.h
    retry.cc retry.h scan_memo.cc scan_memo.h
  USES archd_common_action)
