cumpi_add_example(overlap SOURCES overlap.cu RUNS host:1,3 gpu:2)

# The simulator cannot run nvcc's kernels, so it gets a build of its own.
if(BUILD_TESTING AND NOT CUMPI_HOST_ONLY)
  cumpi_sim_add_executable(example_overlap_sim overlap.cu)
  target_link_libraries(example_overlap_sim PRIVATE cumpi::cumpi)
  target_compile_options(example_overlap_sim PRIVATE ${CUMPI_TEST_OPTIMIZATION})
  cumpi_add_test(example_overlap_sim PROGRAM example_overlap_sim SIM_ONLY RUNS sim:2,3)
endif()
