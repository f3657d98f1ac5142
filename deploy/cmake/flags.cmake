# Compiler and linker flags. Every build is hardened; there is no other kind.

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "archd needs GCC 13 or newer, and ${CMAKE_CXX_COMPILER} is GCC "
    "${CMAKE_CXX_COMPILER_VERSION}. Name a newer one in CXX, and use a new build folder; or run "
    "deploy/quickstart, which fetches GCC 16.")
endif()

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
elseif(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -DNDEBUG)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Programs get -fPIC too, in place of CMake's -fPIE, so that one precompiled header serves all.
add_compile_definitions(_GLIBCXX_ASSERTIONS "ARCHD_VERSION=\"${PROJECT_VERSION}\"")
add_compile_options(
  -Wall -Wextra -Wno-missing-field-initializers -Wformat-security
  -fPIC -fstack-protector-strong -fstack-clash-protection -ffunction-sections -fdata-sections
  "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 16 reports this inside std::vector's own code, where it is not true.
  add_compile_options(-Wno-free-nonheap-object)
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection)
endif()
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--enable-new-dtags
  LINKER:--as-needed,--gc-sections "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-pie>")
# Clang's sanitizers are static libraries, whose malloc the shared libraries must see.
if(NOT (ARCHD_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang"))
  add_link_options(LINKER:--exclude-libs,ALL)
endif()
if(ARCHD_SANITIZE)
  add_compile_options(-fsanitize=${ARCHD_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${ARCHD_SANITIZE})
else()
  add_compile_options(-U_FORTIFY_SOURCE $<$<NOT:$<CONFIG:Debug>>:-D_FORTIFY_SOURCE=2>)
  # What is built then needs nothing but glibc, also on a host with an older GCC, and starts a
  # millisecond sooner.
  add_link_options(-static-libstdc++ -static-libgcc)
endif()

# For a library that is wanted for what it does when loaded, though nothing calls it.
set(CMAKE_LINK_LIBRARY_USING_ALWAYS_NEEDED
  "LINKER:--push-state,--no-as-needed" "<LINK_ITEM>" "LINKER:--pop-state")
set(CMAKE_LINK_LIBRARY_USING_ALWAYS_NEEDED_SUPPORTED TRUE)
