# Each source here is a test program of its own.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(test_${name} ${source})
  target_link_libraries(test_${name} PRIVATE rmcore_own_flags)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()
