# Defines the targets ggml-fat::shared and ggml-fat::static, and GGML_FAT_VARIANTS, the variants' files.
get_filename_component(_ggml_fat_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB GGML_FAT_VARIANTS "${_ggml_fat_prefix}/lib/libggml-cpu-*.so" "${_ggml_fat_prefix}/lib/ggml-cpu-*.dll")

if(NOT TARGET ggml-fat::shared)
  add_library(ggml-fat::shared SHARED IMPORTED)
  add_library(ggml-fat::static STATIC IMPORTED)
  set(_ggml_fat_static "${_ggml_fat_prefix}/lib/${CMAKE_STATIC_LIBRARY_PREFIX}ggml_fat${CMAKE_STATIC_LIBRARY_SUFFIX}")
  if(WIN32)
    string(REGEX REPLACE "(\\.[a-z]+)$" ".dll\\1" _ggml_fat_import "${_ggml_fat_static}")
    set_target_properties(ggml-fat::shared PROPERTIES
      IMPORTED_LOCATION "${_ggml_fat_prefix}/lib/ggml_fat.dll"
      IMPORTED_IMPLIB "${_ggml_fat_import}")
  else()
    set_target_properties(ggml-fat::shared PROPERTIES
      IMPORTED_LOCATION "${_ggml_fat_prefix}/lib/libggml_fat.so"
      IMPORTED_SONAME libggml_fat.so)
  endif()
  string(REGEX REPLACE " ?-l" ";" _ggml_fat_system "@SYSTEM_LIBRARIES@")
  set_target_properties(ggml-fat::static PROPERTIES
    IMPORTED_LOCATION "${_ggml_fat_static}"
    INTERFACE_LINK_LIBRARIES "${_ggml_fat_system}")
  set_target_properties(ggml-fat::shared ggml-fat::static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_ggml_fat_prefix}/include")
endif()
foreach(_ggml_fat_name prefix static import system)
  unset(_ggml_fat_${_ggml_fat_name})
endforeach()
