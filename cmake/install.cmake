# The relocatable package: the headers, and CMake files that hold no path of the machine that installed them.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_DATADIR}/cmake/cumpi)

configure_file(${CMAKE_CURRENT_LIST_DIR}/cumpi-config.cmake.in package/cumpi-config.cmake @ONLY)
write_basic_package_version_file(
  ${PROJECT_BINARY_DIR}/package/cumpi-config-version.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(TARGETS cumpi EXPORT cumpi-targets)
install(EXPORT cumpi-targets NAMESPACE cumpi:: DESTINATION ${package_folder})
install(
  FILES ${PROJECT_BINARY_DIR}/package/cumpi-config.cmake ${PROJECT_BINARY_DIR}/package/cumpi-config-version.cmake
        ${CMAKE_CURRENT_LIST_DIR}/cumpi-dependencies.cmake ${CMAKE_CURRENT_LIST_DIR}/FindNCCL.cmake
  DESTINATION ${package_folder})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
