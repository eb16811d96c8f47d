# Installs the units and the configuration that they name. Units hold absolute paths, and
# `cmake --install --prefix` and CPack choose the prefix late, so they are written only now.
cmake_policy(VERSION 3.22)

get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
set(CMAKE_INSTALL_PREFIX "${prefix}")
# Unused here, but with no compiler GNUInstallDirs cannot work it out.
set(CMAKE_INSTALL_LIBDIR lib)
include(GNUInstallDirs)

function(place source destination)
  message(STATUS "Installing: $ENV{DESTDIR}${destination}")
  configure_file("${CMAKE_CURRENT_LIST_DIR}/${source}" "$ENV{DESTDIR}${destination}"
                 NO_SOURCE_PERMISSIONS ${ARGN})
  set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${destination}" PARENT_SCOPE)
endfunction()

set(configuration "${CMAKE_INSTALL_FULL_SYSCONFDIR}/gpufeed/gpufeed.yaml")
if(NOT EXISTS "$ENV{DESTDIR}${configuration}")
  place(../config/gpufeed.yaml "${configuration}" COPYONLY)
endif()

string(REPLACE % %% configuration "${configuration}")
string(REPLACE % %% program "${CMAKE_INSTALL_FULL_BINDIR}/gpufeed")
place(system/gpufeed.service.in "${prefix}/lib/systemd/system/gpufeed.service" @ONLY)
place(system/gpufeed.socket "${prefix}/lib/systemd/system/gpufeed.socket" COPYONLY)
place(sysusers.conf "${prefix}/lib/sysusers.d/gpufeed.conf" COPYONLY)
place(tmpfiles.conf "${prefix}/lib/tmpfiles.d/gpufeed.conf" COPYONLY)
# Unlike lib/, share/ is searched under ~/.local as well as under /usr and /usr/local.
place(user/gpufeed.service.in "${prefix}/share/systemd/user/gpufeed.service" @ONLY)
place(user/gpufeed.socket "${prefix}/share/systemd/user/gpufeed.socket" COPYONLY)
