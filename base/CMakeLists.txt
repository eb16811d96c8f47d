add_library(base STATIC crew.c cuda_driver.c dtype.c error.c log.c memory.c size.c text.c)
target_link_libraries(base PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
