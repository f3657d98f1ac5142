archd_program(archd-peer FILES peer.cc USES archd archd_client_driver)

archd_program(archd-bench
  FILES bench.h compiles.cc doctor.cc launcher.cc main.cc replicas.cc scale.cc serving.cc start_up.cc
  USES archd_world)
add_dependencies(archd-bench archd_daemon archctl archd-nvcc archd-peer archd-restrict archd-shim
  archd-runtime)
