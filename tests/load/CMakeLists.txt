cumpi_add_test(soak SOURCES soak_test.cpp scale_test.cpp KERNELS ARGS "[soak]"
               TIMEOUT 900 RUNS host:2 sim:2 sim:4:gpus=1:nodes=2)
cumpi_add_test(scale PROGRAM test_soak ARGS "[scale]" TIMEOUT 900 RUNS host:2 sim:2)
cumpi_add_test(sixteen_ranks PROGRAM test_soak ARGS "[many-ranks]" SIM_ONLY RUNS host:16 sim:16:gpus=4:nodes=2)
