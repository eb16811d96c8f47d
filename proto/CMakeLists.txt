pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/gpufeed.pb-c)
add_custom_command(
  OUTPUT ${generated}.c ${generated}.h
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. gpufeed.proto
  DEPENDS gpufeed.proto
  VERBATIM)

add_library(proto STATIC address.c channel.c ${generated}.c)
target_include_directories(proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(proto PUBLIC base PkgConfig::PROTOBUF_C)
