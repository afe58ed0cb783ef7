# Whole programs: the blind rename, the drop-in and the preload library.
enable_language(C)

add_library(gpu_ints OBJECT gpu_ints.cpp)
target_link_libraries(gpu_ints PUBLIC cumpi::cumpi)
target_include_directories(gpu_ints PUBLIC .)

function(add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} gpu_ints)
  target_link_options(${name} PRIVATE LINKER:--no-as-needed)
endfunction()

file(READ plain.cpp source)
string(REPLACE "MPI_" "cuMPI_" source "${source}")
string(REPLACE "<mpi.h>" "<cuMPI_runtime.h>" source "${source}")
file(CONFIGURE OUTPUT renamed.cpp CONTENT "${source}" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS plain.cpp)
add_program(renamed_program ${CMAKE_CURRENT_BINARY_DIR}/renamed.cpp)
target_compile_options(renamed_program PRIVATE -Wno-shadow)
cumpi_add_test(blind_rename PROGRAM renamed_program RUNS host:2 sim:3)

if(NOT TARGET cumpi_preload)
  return()
endif()

add_library(hidden_library SHARED hidden_library.c)
target_link_libraries(hidden_library PRIVATE MPI::MPI_CXX)
set_target_properties(hidden_library PROPERTIES C_VISIBILITY_PRESET hidden)

add_program(drop_in_program drop_in.cpp c_file.c LIBRARIES hidden_library cumpi_preload)
set_target_properties(drop_in_program PROPERTIES CXX_VISIBILITY_PRESET hidden)
cumpi_add_test(drop_in PROGRAM drop_in_program RUNS host:2 sim:2 sim:2:gpus=1 SIM_ONLY)

add_program(plain_program plain.cpp)
cumpi_add_test(preload PROGRAM plain_program RUNS host:2 sim:3 ENVIRONMENT LD_PRELOAD=libcumpi_preload.so
               DEPENDS cumpi_preload SIM_ONLY)

get_target_property(mpi_libraries MPI::MPI_CXX INTERFACE_LINK_LIBRARIES)
list(FILTER mpi_libraries INCLUDE REGEX "/libmpi[^/]*$")
add_program(linked_late_program plain.cpp LIBRARIES cumpi_preload)
target_link_options(linked_late_program PRIVATE ${mpi_libraries})
cumpi_add_test(drop_in_linked_late PROGRAM linked_late_program RUNS sim:1 SIM_ONLY
               FAILS_WITH "not in effect: MPI_Init is defined by .*libmpi")

add_program(own_wait_program plain.cpp own_wait.c LIBRARIES cumpi_preload)
cumpi_add_test(drop_in_overridden PROGRAM own_wait_program RUNS sim:1 SIM_ONLY
               FAILS_WITH "not in effect: MPI_Wait is defined by .*own_wait_program")
cumpi_add_test(drop_in_overridden_on_host PROGRAM own_wait_program RUNS host:1)

if(NOT CUMPI_HOST_ONLY)
  cumpi_sim_add_executable(kernels_program kernels.cu)
  target_link_libraries(kernels_program PRIVATE cumpi_preload gpu_ints)
  cumpi_add_test(drop_in_kernels PROGRAM kernels_program RUNS sim:3 sim:2:gpus=1 SIM_ONLY)
  set(simulator_target cumpi_sim)
endif()

# Debian builds NetPIPE against MPICH, whose releases share one ABI.
include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_CXX)
check_cxx_symbol_exists(MPICH_NUMVERSION mpi.h cumpi_mpi_is_mpich)
if(cumpi_mpi_is_mpich)
  list(GET mpi_libraries -1 mpi_library)
  cumpi_add_command_test(netpipe COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/../check-netpipe ${PROJECT_BINARY_DIR} ${mpi_library}
                         DEPENDS cumpi_preload cumpi_launch_tools ${simulator_target})
endif()
