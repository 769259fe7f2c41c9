cmake_minimum_required(VERSION 3.21)
project(example LANGUAGES CXX)

# Give -DRMCORE_SOURCE=<a checkout>, or let CMake find an installed copy or the one in the wheel.
if(DEFINED RMCORE_SOURCE)
  include(FetchContent)
  FetchContent_Declare(rmcore SOURCE_DIR ${RMCORE_SOURCE})
  FetchContent_MakeAvailable(rmcore)
else()
  find_package(rmcore CONFIG REQUIRED)
endif()

add_executable(example main.cpp)
target_link_libraries(example PRIVATE rmcore::core)
