archd_folder(archd_client_doctor
  FILES assembly.cc assembly.h code.cc code.h containers.cc containers.h examination.cc
    examination.h gpus.cc gpus.h links.cc links.h machine.cc machine.h report.cc report.h systems.cc
    systems.h verdict.cc verdict.h walk.cc walk.h wording.cc wording.h
  USES archd_client_driver archd_common_wrapper archd_dep_archives)
