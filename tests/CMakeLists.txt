pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
# The tests make their zip files with a writer that is not ours.
pkg_check_modules(MINIZIP REQUIRED IMPORTED_TARGET minizip)

add_subdirectory(simulated_cuda)

# The C tests see two simulated GPUs, whatever the machine has, and must keep the driver's rules.
function(add_c_test name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
  add_dependencies(${name} simulated_cuda)
  add_test(NAME ${name} COMMAND ${name})
  set(environment LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:simulated_cuda>
                  GPUFEED_SIMULATED_GPUS=set:2 CUDA_VISIBLE_DEVICES=unset:)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}" TIMEOUT 300
                       FAIL_REGULAR_EXPRESSION "simulated CUDA:")
endfunction()

file(GLOB tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS tests)
  cmake_path(GET source STEM name)
  add_c_test(${name} ${source} server client PkgConfig::MINIZIP)
endforeach()
target_compile_definitions(test_config PRIVATE
                           SHIPPED_CONFIG="${PROJECT_SOURCE_DIR}/config/gpufeed.yaml")
target_link_options(test_reader PRIVATE LINKER:--wrap=io_uring_queue_init)
# This one breaks the rules on purpose.
set_property(TEST test_simulated_cuda PROPERTY FAIL_REGULAR_EXPRESSION)

add_subdirectory(c_api)
if(GPUFEED_SANITIZE)
  add_subdirectory(failing)
  add_subdirectory(fuzz)
endif()

add_test(NAME test_deb COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/packages/test_deb.sh
         ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})

if(GPUFEED_CUDA AND GPUFEED_NVCC)
  # nvcc may be a wrapper that lies elsewhere, so ask it where its headers are.
  execute_process(COMMAND ${GPUFEED_NVCC} --dryrun -E -x cu /dev/null ERROR_VARIABLE steps)
  string(REGEX MATCH "INCLUDES=\"-I([^\"]+)" found "${steps}")
  find_path(GPUFEED_CUDA_HEADERS cuda.h HINTS ${CMAKE_MATCH_1})
endif()
if(GPUFEED_CUDA_HEADERS)
  add_library(cuda_declarations OBJECT unit/cuda_declarations.c)
  target_include_directories(cuda_declarations SYSTEM PRIVATE ${GPUFEED_CUDA_HEADERS})
endif()
