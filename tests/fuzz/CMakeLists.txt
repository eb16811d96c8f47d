find_program(PROTOC protoc REQUIRED)
set(protos --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --proto_path=${PROJECT_SOURCE_DIR}/proto
    script.proto)
set(definitions script.proto ${PROJECT_SOURCE_DIR}/proto/gpufeed.proto)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/script.pb-c)
add_custom_command(OUTPUT ${generated}.c ${generated}.h COMMAND ${PROTOC_C} --c_out=. ${protos}
                   DEPENDS ${definitions} VERBATIM)

# Each seed is played on the host, and on the first simulated GPU.
set(seed_folder ${CMAKE_CURRENT_BINARY_DIR}/seeds)
file(MAKE_DIRECTORY ${seed_folder})
file(GLOB scripts CONFIGURE_DEPENDS seeds/*.txtpb)
foreach(DEVICE cpu GPU-51515151-5151-5151-5151-515151515100)
  foreach(script IN LISTS scripts)
    cmake_path(GET script STEM name)
    set(seed ${name}-${DEVICE})
    configure_file(${script} ${seed}.txtpb @ONLY)
    add_custom_command(OUTPUT ${seed_folder}/${seed}
                       COMMAND ${PROTOC} --encode=fuzz.Script ${protos} < ${seed}.txtpb > seeds/${seed}
                       DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${seed}.txtpb ${definitions} VERBATIM)
    list(APPEND seeds ${seed_folder}/${seed})
  endforeach()
endforeach()

add_library(fuzzing STATIC descriptors.c folder.c play.c script.c ${generated}.c ${seeds})
target_include_directories(fuzzing SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/proto)
target_link_libraries(fuzzing PUBLIC server)

add_c_test(test_fuzz_seeds test_fuzz_seeds.c fuzzing)
target_compile_definitions(test_fuzz_seeds PRIVATE SEEDS="${seed_folder}")

# Built without libFuzzer too, for the linter.
add_library(mutator OBJECT mutate.c)
target_link_libraries(mutator PUBLIC fuzzing)
add_library(file_players OBJECT bundle.c datasets.c files.c mend.c pictures.c)
target_link_libraries(file_players PUBLIC formats kernels PkgConfig::CMOCKA)

if(GPUFEED_SANITIZE MATCHES fuzzer)
  add_executable(fuzz_protocol)
  target_link_libraries(fuzz_protocol PRIVATE mutator)
  target_link_options(fuzz_protocol PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzz_protocol simulated_cuda)

  add_executable(fuzz_files)
  target_link_libraries(fuzz_files PRIVATE file_players)
  target_link_options(fuzz_files PRIVATE -fsanitize=fuzzer)
endif()
