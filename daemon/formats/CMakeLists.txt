pkg_check_modules(FORMATS_SYSTEM REQUIRED IMPORTED_TARGET libxxhash minizip zlib)

# A new format is a file here and a line in format.c.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(formats STATIC ${sources})
target_link_libraries(formats PUBLIC codecs PkgConfig::FORMATS_SYSTEM)
