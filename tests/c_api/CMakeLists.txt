# These know only <gpufeed.h> and the shared library, as a user's program does.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_c_test(${name} ${source} gpufeed Threads::Threads)
  add_dependencies(${name} program)
  target_compile_definitions(${name} PRIVATE DAEMON_PROGRAM="$<TARGET_FILE:program>"
                             HAS_GPU_KERNELS=$<AND:$<BOOL:${GPUFEED_CUDA}>,$<BOOL:${GPUFEED_NVCC}>>)
endforeach()

# Built here too, for the project's warnings and for the linter.
add_executable(example_batches ${PROJECT_SOURCE_DIR}/examples/batches.c)
target_link_libraries(example_batches PRIVATE gpufeed)

add_test(NAME test_installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_installed.sh
         ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
if(GPUFEED_SANITIZE)
  set(flags -fsanitize=${GPUFEED_SANITIZE})
endif()
set_tests_properties(test_installed PROPERTIES ENVIRONMENT "CC=${CMAKE_C_COMPILER};CFLAGS=${flags}"
                     TIMEOUT 300)
