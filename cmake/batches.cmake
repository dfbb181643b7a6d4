# Parsing the standard library is most of the cost of a small file. So builds that are not shipped,
# and clang-tidy, take the sources of a folder as one. Their private names must therefore differ.

# Sets `result` to the source's batch, or to nothing if it must stand alone.
function(edgewise_batch_of source result)
  # Names that several files have their own of.
  set(repeated "^constexpr .* (kOp|kRowsAhead) =")
  # What clang-tidy finds unused or redundant only in the file that it is given.
  set(main_file_only "^ *(using [^=]*::[^=]*$|namespace [A-Za-z0-9_]+ =|# *if)")
  file(STRINGS ${source} reasons REGEX "${repeated}|${main_file_only}")
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  cmake_path(GET source PARENT_PATH folder)
  string(REPLACE / _ batch ${folder})
  if(reasons)
    set(batch "")
  endif()
  set(${result} "${batch}" PARENT_SCOPE)
endfunction()

function(edgewise_compile_in_batches target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.(cpp|cu)$")
  foreach(source ${sources})
    edgewise_batch_of(${source} batch)
    if(batch)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${batch})
    endif()
  endforeach()
endfunction()
