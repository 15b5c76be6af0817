# An app around a project that has ggml's ways of building, but none of its code.
cmake_minimum_required(VERSION 3.14)
project(small-app VERSION 2.5 LANGUAGES C)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/libraries)
add_subdirectory(ggml)

add_executable(app app.c)
target_link_libraries(app PRIVATE ggml ${CMAKE_DL_LIBS})
set_target_properties(app PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS app)
