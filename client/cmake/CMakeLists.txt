include(archdKernels.cmake)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(archdConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(archd.pc.in archd.pc @ONLY)

install(EXPORT archd NAMESPACE archd:: FILE archdTargets.cmake DESTINATION lib/cmake/archd)
install(FILES archdConfig.cmake archdKernels.cmake
  "${CMAKE_CURRENT_BINARY_DIR}/archdConfigVersion.cmake" DESTINATION lib/cmake/archd)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/archd.pc" DESTINATION lib/pkgconfig)
