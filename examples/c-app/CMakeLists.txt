cmake_minimum_required(VERSION 3.14)
project(c-app C)

find_package(ggml-fat 0.1 REQUIRED)

# The shared loader finds the variants beside itself.
add_executable(c-app main.c)
target_link_libraries(c-app PRIVATE ggml-fat::shared)
if(WIN32) # It has no run paths.
  add_custom_command(TARGET c-app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy_if_different
    $<TARGET_FILE:ggml-fat::shared> ${GGML_FAT_VARIANTS} $<TARGET_FILE_DIR:c-app>)
endif()

# With the static one, they go beside the program.
add_executable(c-app-static main.c)
target_link_libraries(c-app-static PRIVATE ggml-fat::static)
add_custom_command(TARGET c-app-static POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${GGML_FAT_VARIANTS} $<TARGET_FILE_DIR:c-app-static>)
