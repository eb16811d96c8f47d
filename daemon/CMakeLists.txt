# One library for each layer, which links only the layers below it.
pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(CODEC_LIBRARIES REQUIRED IMPORTED_TARGET libjpeg libpng libtiff-4 libwebp
                  libwebpdemux blosc libdeflate libisal liblz4 liblzf libzstd zlib)
pkg_check_modules(FORMAT_LIBRARIES REQUIRED IMPORTED_TARGET jansson libxxhash)
pkg_check_modules(SERVER_LIBRARIES REQUIRED IMPORTED_TARGET libsystemd yaml-0.1)
# Its tar reader needs only libc, while the shared library would bring libxml2 and ICU.
find_library(ARCHIVE_LIBRARY libarchive.a REQUIRED)

# Only the scanner's process calls libhdf5. The shared one would bring curl and some 30 other
# libraries into the daemon, for drivers that a static link of 1.10 leaves out.
pkg_search_module(HDF5 REQUIRED IMPORTED_TARGET hdf5-serial hdf5)
find_library(GPUFEED_HDF5_ARCHIVE NAMES libhdf5_serial.a HINTS ${HDF5_LIBRARY_DIRS})
if(GPUFEED_HDF5_ARCHIVE AND HDF5_VERSION VERSION_LESS 1.12)
  set_property(TARGET PkgConfig::HDF5 PROPERTY INTERFACE_LINK_LIBRARIES ${GPUFEED_HDF5_ARCHIVE}
               sz z m ${CMAKE_DL_LIBS})
endif()

function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_layer(core base PkgConfig::UV)
add_layer(device core kernels)
add_layer(io core PkgConfig::URING)
add_layer(codecs core m PkgConfig::CODEC_LIBRARIES)
add_layer(formats codecs io PkgConfig::FORMAT_LIBRARIES PkgConfig::HDF5 ${ARCHIVE_LIBRARY})
add_layer(cache formats device proto)
add_layer(feed cache)
add_layer(server feed PkgConfig::SERVER_LIBRARIES)

file(GLOB commands CONFIGURE_DEPENDS cli/*.c)
add_executable(program ${commands})
set_target_properties(program PROPERTIES OUTPUT_NAME gpufeed
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(program PRIVATE server client)

if(SKBUILD)
  # Where pip puts nvCOMP.
  set_target_properties(program PROPERTIES INSTALL_RPATH $ORIGIN/../../nvidia/libnvcomp/lib64)
  install(TARGETS program DESTINATION gpufeed/bin)
  set(notices gpufeed/notices)
else()
  install(TARGETS program)
  set(notices ${CMAKE_INSTALL_DOCDIR})
endif()

# What is linked statically asks that its notice go with it.
foreach(library libarchive libhdf5)
  install(FILES /usr/share/doc/${library}-dev/copyright RENAME ${library}.copyright
          DESTINATION ${notices} OPTIONAL)
endforeach()
