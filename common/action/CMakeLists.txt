archd_folder(archd_common_action
  FILES action_cache.cc action_cache.h executor.cc executor.h tool_action.cc tool_action.h
  USES archd_common_trace archd_common_wrapper)
