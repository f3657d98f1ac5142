archd_test_program(gpu-test FILES gpu_test.cc USES archd)
