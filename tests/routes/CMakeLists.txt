# These two need no MPI. The search is too slow unoptimised, and the threads run under ThreadSanitizer.
foreach(name ordering node_algorithms)
  add_executable(test_${name} ${name}_test.cpp)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(test_${name} PRIVATE cxx_std_17)
  target_link_libraries(test_${name} PRIVATE Catch2::Catch2WithMain)
  target_compile_options(test_${name} PRIVATE -O1)
  cumpi_add_command_test(${name} COMMAND test_${name} DEPENDS test_${name})
endforeach()

# Sanitizers do not combine.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  target_compile_options(test_node_algorithms PRIVATE -fsanitize=thread -g)
  target_link_options(test_node_algorithms PRIVATE -fsanitize=thread)
endif()

cumpi_add_test(node_collectives SOURCES node_collectives_test.cpp
               RUNS host:2,3,5,16 host:4:nodes=2 sim:2,3 sim:2:route=staged)
