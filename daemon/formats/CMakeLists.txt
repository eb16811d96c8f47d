pkg_check_modules(FORMATS_SYSTEM REQUIRED IMPORTED_TARGET libxxhash zlib)

# A new format is a file here and a line in format.c.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(formats STATIC ${sources})
target_link_libraries(formats PUBLIC codecs PkgConfig::FORMATS_SYSTEM)

# The tests make their zip files with a writer that is not ours.
if(GPUFEED_TESTS)
  pkg_check_modules(MINIZIP REQUIRED IMPORTED_TARGET minizip)
  target_link_libraries(formats INTERFACE PkgConfig::MINIZIP)
endif()
