# Builds the program example_NAME and runs it as a test. Further arguments go to cumpi_add_test. An example with a
# .cu file needs nvcc's kernels, so a build without CUDA leaves it out.
function(cumpi_add_example name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;RUNS;ARGS")
  if(CUMPI_HOST_ONLY AND arg_SOURCES MATCHES "\\.cu(;|$)")
    return()
  endif()
  if(NOT arg_RUNS)
    set(arg_RUNS host:2 sim:2,3)
  endif()
  add_executable(example_${name} ${arg_SOURCES})
  target_link_libraries(example_${name} PRIVATE cumpi::cumpi)
  if(BUILD_TESTING)
    target_compile_options(example_${name} PRIVATE ${cumpi_test_options})
  endif()
  cumpi_add_test(example_${name} PROGRAM example_${name} ${arg_UNPARSED_ARGUMENTS} RUNS ${arg_RUNS} ARGS ${arg_ARGS})
endfunction()

# An example with kernels of its own. nvcc builds it for a GPU, and the host compiler once more for the simulator.
# RUNS are given without their backend.
function(cumpi_add_kernel_example name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "RUNS")
  list(TRANSFORM arg_RUNS PREPEND "gpu:" OUTPUT_VARIABLE on_gpu)
  list(TRANSFORM arg_RUNS PREPEND "sim:" OUTPUT_VARIABLE simulated)
  cumpi_add_example(${name} SOURCES ${source} RUNS ${on_gpu})
  if(BUILD_TESTING AND NOT CUMPI_HOST_ONLY)
    cumpi_sim_add_executable(example_${name}_simulated ${source})
    target_link_libraries(example_${name}_simulated PRIVATE cumpi::cumpi)
    target_compile_options(example_${name}_simulated PRIVATE ${cumpi_test_options})
    cumpi_add_test(example_${name} PROGRAM example_${name}_simulated SIM_ONLY RUNS ${simulated})
  endif()
endfunction()

cumpi_add_folders_except("")
