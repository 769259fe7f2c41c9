cmake_minimum_required(VERSION 3.21...4.1)

file(STRINGS cpp/include/rmcore/version.hpp version_line REGEX "define RMCORE_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(rmcore VERSION ${version} LANGUAGES CXX)

option(RMCORE_PYTHON "Build the Python extension" OFF)
option(RMCORE_TESTS "Build the C++ tests" OFF)
option(RMCORE_INSTALL "Install the headers and the CMake package" ${PROJECT_IS_TOP_LEVEL})
option(RMCORE_STRICT "Treat warnings in rmcore's own code as errors" OFF)

include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_library(rmcore_core INTERFACE)
add_library(rmcore::core ALIAS rmcore_core)
set_target_properties(rmcore_core PROPERTIES EXPORT_NAME core)
target_compile_features(rmcore_core INTERFACE cxx_std_20)
target_link_libraries(rmcore_core INTERFACE Threads::Threads)
target_include_directories(rmcore_core INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

if(RMCORE_INSTALL)
  include(cpp/cmake/install.cmake)
endif()

if(RMCORE_PYTHON OR RMCORE_TESTS)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  # For rmcore's own binaries only. Fused multiply-adds would make the bits depend on the processor.
  add_library(rmcore_own_flags INTERFACE)
  target_link_libraries(rmcore_own_flags INTERFACE rmcore::core)
  if(MSVC)
    target_compile_options(rmcore_own_flags INTERFACE /W3 /fp:precise /utf-8)
  else()
    target_compile_options(rmcore_own_flags INTERFACE -ffp-contract=off
      -Wall -Wextra -Wpedantic -Wshadow -Wconversion $<$<BOOL:${RMCORE_STRICT}>:-Werror>)
  endif()
endif()

if(RMCORE_PYTHON)
  add_subdirectory(cpp)
endif()

if(RMCORE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
