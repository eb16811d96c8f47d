set(manual ${CMAKE_CURRENT_BINARY_DIR}/gpufeed.1)
add_custom_command(
  OUTPUT ${manual}
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh $<TARGET_FILE:program> ${manual}
  DEPENDS manual.sh program
  VERBATIM)
add_custom_target(manual ALL DEPENDS ${manual})
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completion.bash RENAME gpufeed
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The gpufeed project")
set(CPACK_PACKAGE_DESCRIPTION
    "A daemon that reads and decodes a dataset once, keeps it in GPU and pinned
memory, and hands ready batches to any number of training processes.
With no GPU it does the same in host memory.

This package has the daemon, its systemd units, and the C library with its
header. The Python client is a wheel of its own.")
set(CPACK_STRIP_FILES ON)
# With DESTDIR the units get their real paths, and the configuration goes to /etc.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "systemd | systemd-sysusers")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA CONFIGURE_DEPENDS debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
