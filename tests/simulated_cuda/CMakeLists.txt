set(borrowed base/dtype.c base/error.c base/memory.c base/size.c kernels/cuda/grid.c kernels/host/*.c)
list(TRANSFORM borrowed PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB borrowed CONFIGURE_DEPENDS ${borrowed})

add_library(simulated_cuda SHARED classic.c devices.c kernels.c memory.c streams.c ${borrowed})
set_target_properties(simulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      C_VISIBILITY_PRESET hidden)
set_source_files_properties(${PROJECT_SOURCE_DIR}/kernels/host/effects.c PROPERTIES
                            COMPILE_DEFINITIONS KERNELS_BUILD_QUICKLY)
# No sanitizers, because a plain Python loads it too.
target_compile_options(simulated_cuda PRIVATE -fno-sanitize=all -O2 -ffp-contract=off)
# LeakSanitizer misreads some dynamic blocks of thread-local storage, and crashes on them.
target_compile_options(simulated_cuda PRIVATE -ftls-model=initial-exec)
target_link_options(simulated_cuda PRIVATE -fno-sanitize=all LINKER:--no-undefined)
target_link_libraries(simulated_cuda PRIVATE Threads::Threads m)

add_library(simulated_nvcomp SHARED nvcomp.c)
set_target_properties(simulated_nvcomp PROPERTIES OUTPUT_NAME nvcomp SOVERSION 6)
target_compile_options(simulated_nvcomp PRIVATE -fno-sanitize=all -Wno-missing-prototypes)
target_link_options(simulated_nvcomp PRIVATE -fno-sanitize=all)
target_link_libraries(simulated_nvcomp PRIVATE simulated_cuda lz4 zstd)
