cmake_minimum_required(VERSION 3.22)
project(
  cumpi
  VERSION 0.1.0
  DESCRIPTION "MPI calls straight from GPU memory, over NCCL"
  LANGUAGES CXX)

option(CUMPI_HOST_ONLY "Build without CUDA and NCCL" OFF)
option(CUMPI_BUILD_EXAMPLES "Build the examples" OFF)
option(CUMPI_BUILD_BENCHMARKS "Build cumpi-bench (needs CLI11, fmt and nlohmann_json)" OFF)
option(CUMPI_BUILD_PRELOAD "Build libcumpi_preload.so" OFF)
option(CUMPI_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests (needs Catch2 3)" OFF)
  option(CUMPI_BUILD_SIMULATOR "Build the CUDA and NCCL simulator even without the tests" OFF)
  set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Leave out MPI's removed C++ bindings")
else()
  # These two hide the enclosing project's values, in this folder only.
  set(BUILD_TESTING OFF)
  set(CUMPI_BUILD_SIMULATOR OFF)
endif()

include(GNUInstallDirs)
include(cmake/cumpi-dependencies.cmake)
cumpi_find_dependencies(cumpi_dependencies cumpi_missing)
if(cumpi_missing)
  message(FATAL_ERROR "${cumpi_missing}")
endif()

add_library(cumpi INTERFACE)
add_library(cumpi::cumpi ALIAS cumpi)
target_compile_features(cumpi INTERFACE cxx_std_17)
target_include_directories(cumpi INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# An installed copy finds its dependencies again where it is used: see cmake/cumpi-config.cmake.in.
target_link_libraries(cumpi INTERFACE "$<BUILD_INTERFACE:${cumpi_dependencies}>")
if(CUMPI_HOST_ONLY)
  target_compile_definitions(cumpi INTERFACE $<BUILD_INTERFACE:CUMPI_HOST_ONLY>)
endif()

if(CUMPI_INSTALL)
  include(cmake/install.cmake)
endif()

if(BUILD_TESTING OR CUMPI_BUILD_SIMULATOR OR CUMPI_BUILD_EXAMPLES OR CUMPI_BUILD_BENCHMARKS OR CUMPI_BUILD_PRELOAD)
  include(cmake/programs.cmake)
  include(cmake/testing.cmake)
  cumpi_add_folder_if(CUMPI_BUILD_PRELOAD preload)
  if(BUILD_TESTING OR CUMPI_BUILD_SIMULATOR)
    add_subdirectory(tests)
  endif()
  cumpi_add_folder_if(CUMPI_BUILD_BENCHMARKS benchmarks)
  cumpi_add_folder_if(CUMPI_BUILD_EXAMPLES examples)
endif()
