find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# The limited API, so that one build serves every Python from 3.10 on.
file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
add_library(extension MODULE ${sources})
set_target_properties(extension PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so)
target_compile_definitions(extension PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(extension PRIVATE client Python::Module)
target_link_options(extension PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(SKBUILD)
  install(TARGETS extension DESTINATION gpufeed)
endif()
