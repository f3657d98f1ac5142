include("${CMAKE_CURRENT_LIST_DIR}/archdTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/archdKernels.cmake")
