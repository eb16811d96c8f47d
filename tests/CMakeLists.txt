pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
# The tests make their zip files with a writer that is not ours.
pkg_check_modules(MINIZIP REQUIRED IMPORTED_TARGET minizip)

file(GLOB tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE server client PkgConfig::CMOCKA PkgConfig::MINIZIP)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

add_subdirectory(simulated_cuda)
