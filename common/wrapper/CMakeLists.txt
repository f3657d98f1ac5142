archd_folder(archd_common_wrapper
  FILES catcher.h nvcc_setup.cc nvcc_setup.h probe.cc probe.h recognize.cc recognize.h variables.cc
    variables.h
  USES archd_common_base)

archd_preloaded(archd-catch MODULE catcher.cc recognize.cc)
set_target_properties(archd-catch PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/archd")
install(TARGETS archd-catch DESTINATION lib/archd)
