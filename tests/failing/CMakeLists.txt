# The daemon's own objects, linked so that a test can make any one of their calls fail.
add_executable(failing_program $<TARGET_OBJECTS:program> calls.c countdown.c)
set_target_properties(failing_program PROPERTIES OUTPUT_NAME gpufeed-failing
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(failing_program PRIVATE server client)
add_dependencies(failing_program program)

set(wrapped malloc calloc realloc reallocarray strdup vasprintf memfd_create ftruncate mmap
    open openat fstat fstatat fdopendir readdir read pread pwrite io_uring_submit_and_wait)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
# Wrapping does not reach into shared libraries, so these go in whole.
set(archives -l:libjansson.a,-l:libjpeg.a,-l:libprotobuf-c.a,-l:libz.a)
target_link_options(failing_program PRIVATE ${wrapped}
                    LINKER:--whole-archive,${archives},--no-whole-archive
                    LINKER:--export-dynamic-symbol=simulated_cuda_interference)
