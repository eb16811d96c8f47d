set(GPUFEED_CUDA AUTO CACHE STRING "Build the GPU kernels: ON, OFF, or AUTO if nvcc is found")
set(GPUFEED_CUDA_ARCHITECTURES 75 80 86 89 90 100 120 CACHE STRING
    "GPUs to build machine code for, where nvcc knows them; others compile the PTX at first use")

file(GLOB host_kernels CONFIGURE_DEPENDS host/*.c)
add_library(kernels STATIC cuda/grid.c cuda/image.c ${host_kernels})
# Fusing a multiply and an add would make results depend on the processor.
target_compile_options(kernels PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math)
target_link_libraries(kernels PUBLIC base m)
# With a copy of the arithmetic for each usual type, these take minutes to instrument.
set_source_files_properties(host/effects.c host/remap.c PROPERTIES
                            COMPILE_DEFINITIONS $<$<CONFIG:Debug>:KERNELS_BUILD_QUICKLY>)

if(GPUFEED_CUDA)
  find_program(GPUFEED_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
               PATH_SUFFIXES bin)
endif()
if(NOT GPUFEED_CUDA OR NOT GPUFEED_NVCC)
  string(CONCAT advice "nvcc was not found, so this build cannot use a GPU. Install the CUDA "
         "toolkit (12 or 13), put nvcc on PATH or set CUDA_HOME, and build again. "
         "To build for the CPU alone, set GPUFEED_CUDA=OFF.")
  # pip hides warnings, so on a machine that has a GPU this must stop the build.
  if(GPUFEED_CUDA STREQUAL AUTO AND NOT EXISTS /dev/nvidiactl)
    message(WARNING "${advice}")
  elseif(GPUFEED_CUDA)
    message(FATAL_ERROR "${advice}")
  endif()
  return()
endif()

execute_process(COMMAND ${GPUFEED_NVCC} --list-gpu-arch OUTPUT_VARIABLE known
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9]+" known "${known}")
list(SORT known COMPARE NATURAL)
list(GET known 0 oldest)
set(targets -gencode arch=compute_${oldest},code=compute_${oldest})
foreach(architecture IN LISTS GPUFEED_CUDA_ARCHITECTURES)
  if(architecture IN_LIST known)
    list(APPEND targets -gencode arch=compute_${architecture},code=sm_${architecture})
  endif()
endforeach()

set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
file(GLOB headers CONFIGURE_DEPENDS *.h cuda/*.h cuda/*.cuh ../base/dtype.h)
add_custom_command(
  OUTPUT ${image}
  COMMAND ${GPUFEED_NVCC} --fatbin -std=c++17 -O3 -lineinfo --threads 0 -Wno-deprecated-gpu-targets
          ${targets} $<$<BOOL:${GPUFEED_STRICT}>:-Werror=all-warnings> -I${PROJECT_SOURCE_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/cuda/kernels.cu -o ${image}
  DEPENDS cuda/kernels.cu ${headers}
  COMMENT "Building the GPU kernels"
  COMMAND_EXPAND_LISTS VERBATIM)
target_sources(kernels PRIVATE ${image})
set_source_files_properties(cuda/image.c PROPERTIES OBJECT_DEPENDS ${image}
                            COMPILE_DEFINITIONS CUDA_IMAGE_PATH="${image}")
