add_subdirectory(base)
add_subdirectory(image)
add_subdirectory(model)
add_subdirectory(trace)
