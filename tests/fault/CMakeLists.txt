target_sources(e2e-test PRIVATE fault_test.cc replicas_test.cc)
