# A project of a user's, which test_installed.sh builds against the installed package.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

find_package(gpufeed 0.1 REQUIRED)
add_executable(batches ../../../examples/batches.c)
target_link_libraries(batches PRIVATE gpufeed::gpufeed)
