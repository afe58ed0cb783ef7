if(NOT CUMPI_HOST_ONLY)
  cumpi_add_command_test(dev_sim COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-sim)
endif()
cumpi_add_command_test(dev_errors COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-errors)
