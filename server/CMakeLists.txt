foreach(folder auth compile daemon farm resolve rpc schedule status store toolkit worker)
  add_subdirectory(${folder})
endforeach()

archd_program(archd_daemon FILES main.cc USES archd_server_rpc)
set_target_properties(archd_daemon PROPERTIES OUTPUT_NAME archd)
add_dependencies(archd_daemon archd-worker)
install(TARGETS archd_daemon DESTINATION bin COMPONENT daemon)
