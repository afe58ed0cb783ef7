if(CUMPI_HOST_ONLY)
  return()
endif()

cumpi_add_command_test(
  doc_samples TIMEOUT 600
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile-samples ${PROJECT_SOURCE_DIR} ${CMAKE_CXX_COMPILER} ${CMAKE_CUDA_COMPILER}
          -I${PROJECT_SOURCE_DIR}/tests/sim/include "-I$<JOIN:$<TARGET_PROPERTY:cumpi,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")
