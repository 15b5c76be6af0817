# An app shaped like stable-diffusion.cpp: one shared library, a tool, and backends that are opened at run time.
cmake_minimum_required(VERSION 3.16)
project(sample-app VERSION 1.0.0 LANGUAGES C)

option(GGML_HIP "Build a stand-in for the ROCm backend" OFF)

add_library(sample sample.c)
set_target_properties(sample PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(sample PRIVATE ${CMAKE_DL_LIBS})

add_executable(sample-app main.c)
target_link_libraries(sample-app PRIVATE sample)

if(GGML_HIP)
  # The runtime is built where pack does not collect it, so the backend needs a library that no machine has.
  add_library(sample-gpu-runtime SHARED gpu-runtime.c)
  set_target_properties(sample-gpu-runtime PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/system)
  add_library(ggml-hip MODULE gpu-backend.c)
  target_link_libraries(ggml-hip PRIVATE sample-gpu-runtime)
  add_dependencies(sample ggml-hip)
endif()
