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

cumpi_add_folders_except("")
