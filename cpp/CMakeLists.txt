# The Python extension: the bindings, and the kernels once for each instruction set.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 3 CONFIG REQUIRED)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
link_libraries(rmcore_own_flags)

set(instruction_sets baseline)
if(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64"
   AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND instruction_sets avx2 avx512)
  set(avx2_flags -mavx2)
  set(avx512_flags -mavx512f -mavx512dq -mavx512vl)
  add_compile_definitions(RMCORE_X86_KERNELS)
endif()

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  bindings/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "dispatch\\.cpp$")

# No link-time optimisation, which could move code from one instruction set's files to another's.
pybind11_add_module(_core NO_EXTRAS ${binding_sources} kernels/dispatch.cpp)

# Every file would compile pybind11's own functions again, which takes longer than all of ours.
# So each subject is compiled as one unit, and so is what they share.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS binding_sources)
  string(REGEX MATCH "^bindings/(mean|newton|robbins_monro|solve)?" subject ${source})
  string(MAKE_C_IDENTIFIER ${subject} subject)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${subject})
endforeach()

# Oldest set first: of the copies of a shared inline function, the linker keeps the first.
foreach(isa IN LISTS instruction_sets)
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  target_compile_options(kernels_${isa} PRIVATE ${${isa}_flags})
  target_compile_definitions(kernels_${isa} PRIVATE RMCORE_KERNEL_ISA=${isa} RMCORE_ISA=for_${isa})
  target_link_libraries(_core PRIVATE kernels_${isa})
endforeach()

install(TARGETS _core LIBRARY DESTINATION .)
