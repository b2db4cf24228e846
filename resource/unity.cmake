# For `run`: compiles each of these type supports as one file, which parses the headers once. The others would clash.
function(unite_type_supports)
  get_directory_property(targets BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "__rosidl_typesupport_(c|cpp|fastrtps_c|fastrtps_cpp)$")
  set_target_properties(${targets} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()
cmake_language(DEFER CALL unite_type_supports)
