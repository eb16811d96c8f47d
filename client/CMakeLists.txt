file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(client_objects OBJECT ${sources})
target_include_directories(client_objects PRIVATE include)
target_link_libraries(client_objects PRIVATE proto)

# The program and the Python extension link this, so that neither needs libgpufeed.so to be found.
add_library(client STATIC $<TARGET_OBJECTS:client_objects>)
target_include_directories(client PUBLIC include)
target_link_libraries(client PRIVATE proto)

if(GPUFEED_PYTHON)
  add_subdirectory(python)
endif()
if(SKBUILD)
  return()
endif()

add_library(gpufeed SHARED $<TARGET_OBJECTS:client_objects>)
target_include_directories(gpufeed PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(gpufeed PRIVATE proto)
# It is never unloaded, because its thread may be running.
target_link_options(gpufeed PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/gpufeed.map)
set_target_properties(gpufeed PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      PUBLIC_HEADER include/gpufeed.h)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gpufeed-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH prefix_from_pkgconfig /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(gpufeed.pc.in gpufeed.pc @ONLY)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gpufeed)
install(TARGETS gpufeed EXPORT gpufeed)
install(EXPORT gpufeed NAMESPACE gpufeed:: FILE gpufeed-config.cmake DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpufeed-config-version.cmake DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpufeed.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
