target_sources(e2e-test PRIVATE farm.h fault_test.cc gate.h listing_test.cc purge_test.cc
  replicas_test.cc state_test.cc store_parts_test.cc upgrade_test.cc)
