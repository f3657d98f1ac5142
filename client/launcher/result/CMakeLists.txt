archd_folder(archd_client_launcher_result
  FILES depfile.cc depfile.h history.cc history.h inputs.cc inputs.h manifest.cc manifest.h
    outputs.cc outputs.h package.cc package.h preprocessed.cc preprocessed.h path_dependencies.cc path_dependencies.h
  USES archd_client_launcher_call archd_client_core)
