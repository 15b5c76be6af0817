# Defines the targets ggml-fat::shared and ggml-fat::static, and GGML_FAT_VARIANTS, the variants' files.
get_filename_component(_ggml_fat_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB GGML_FAT_VARIANTS "${_ggml_fat_prefix}/lib/libggml-cpu-*.so")

if(NOT TARGET ggml-fat::shared)
  add_library(ggml-fat::shared SHARED IMPORTED)
  add_library(ggml-fat::static STATIC IMPORTED)
  set_target_properties(ggml-fat::shared PROPERTIES
    IMPORTED_LOCATION "${_ggml_fat_prefix}/lib/libggml_fat.so"
    IMPORTED_SONAME libggml_fat.so)
  set_target_properties(ggml-fat::static PROPERTIES
    IMPORTED_LOCATION "${_ggml_fat_prefix}/lib/libggml_fat.a"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt;util")
  set_target_properties(ggml-fat::shared ggml-fat::static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_ggml_fat_prefix}/include")
endif()
unset(_ggml_fat_prefix)
