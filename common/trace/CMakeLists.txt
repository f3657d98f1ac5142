archd_folder(archd_common_trace
  FILES events.cc events.h tracer.h
  USES archd_common_image)

archd_preloaded(archd-trace SHARED tracer.cc)
set_target_properties(archd-trace PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/archd")
install(TARGETS archd-trace DESTINATION lib/archd)
