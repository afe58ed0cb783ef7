# A separate project takes cuMPI in each of the two ways, with this build's compilers, MPI, CUDA and NCCL.
set(toolchain -G${CMAKE_GENERATOR} -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
              -DMPI_CXX_COMPILER=${MPI_CXX_COMPILER})
if(CUMPI_HOST_ONLY)
  list(APPEND toolchain -DCUMPI_HOST_ONLY=ON -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)
else()
  list(APPEND toolchain -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER} -DCUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..
       -DNCCL_INCLUDE_DIR=${NCCL_INCLUDE_DIR} -DNCCL_LIBRARY=${NCCL_LIBRARY})
endif()

foreach(way find_package fetch_content)
  cumpi_add_command_test(
    consumer_${way}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-consumer ${way} ${PROJECT_BINARY_DIR} ${CMAKE_COMMAND} ${toolchain}
    DEPENDS cumpi_launch_tools)
endforeach()
