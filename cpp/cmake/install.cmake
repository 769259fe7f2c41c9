# Installs the headers and the package that find_package(rmcore CONFIG) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/rmcore)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/rmcoreConfigVersion.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/cpp/include/ TYPE INCLUDE)
install(TARGETS rmcore_core EXPORT rmcoreTargets)
install(EXPORT rmcoreTargets NAMESPACE rmcore:: DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/rmcoreConfig.cmake
              ${PROJECT_BINARY_DIR}/rmcoreConfigVersion.cmake
        DESTINATION ${package_dir})
