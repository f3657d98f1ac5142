set(Python_FIND_UNVERSIONED_NAMES FIRST)  # Each try of a version manager's shims takes seconds.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# One build serves every later Python. In a wheel, the package's folder is the install's prefix.
add_library(archd_python MODULE native/module.cc native/launch.cc)
target_compile_definitions(archd_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(archd_python PRIVATE archd::archd Python::Module)
set_target_properties(archd_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/python/archd"
  BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH "$ORIGIN/lib")

if(SKBUILD)
  install(TARGETS archd_python DESTINATION .)
else()
  foreach(module __init__ _arguments _client _driver _errors _kernel_info _module _programs cupy tvm)
    configure_file(archd/${module}.py "${PROJECT_BINARY_DIR}/python/archd/${module}.py" COPYONLY)
  endforeach()
endif()
