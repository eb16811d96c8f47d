cmake_minimum_required(VERSION 3.22)
project(gpufeed VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Batches from one shared GPU cache, for any framework, with no copy")

option(GPUFEED_PYTHON "Build the Python extension" OFF)
option(GPUFEED_TESTS "Build the C tests" OFF)
option(GPUFEED_STRICT "Treat warnings as errors" OFF)
set(GPUFEED_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE GPUFEED_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wformat=2 $<$<BOOL:${GPUFEED_STRICT}>:-Werror>)
if(GPUFEED_SANITIZE)
  add_compile_options(-fsanitize=${GPUFEED_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUFEED_SANITIZE})
endif()
include_directories(${PROJECT_SOURCE_DIR})

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(kernels)
add_subdirectory(client)
add_subdirectory(daemon)
if(NOT SKBUILD)
  add_subdirectory(systemd)
  add_subdirectory(packaging)
endif()

if(GPUFEED_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
