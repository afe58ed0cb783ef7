cumpi_add_test(data SOURCES pack_test.cpp fold_test.cpp MAIN mpi KERNELS RUNS host:1 sim:1)
