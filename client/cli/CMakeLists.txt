archd_program(archctl
  FILES ask.h build.cc bundle.cc commands.cc commands.h device.cc doctor.cc explain.cc main.cc
    run.cc stats.cc terminal.cc terminal.h tokens.cc upkeep.cc warm.cc
  USES archd_client_agent archd_client_doctor )
add_executable(archd::archctl ALIAS archctl)
install(TARGETS archctl EXPORT archd DESTINATION bin)
install(FILES archctl.bash RENAME archctl DESTINATION share/bash-completion/completions)
