# The target `tidy` runs clang-tidy on each source whose text, headers or flags have changed.
find_program(EDGEWISE_CLANG_TIDY clang-tidy REQUIRED)
file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  benchmarks/*.cpp bindings/*.cpp examples/*.cpp src/*.cpp src/*.cu tests/*.cpp)
# The CUDA sources are read as the emulator's build reads them, and that leaves out this one.
list(REMOVE_ITEM sources src/kernels/cuda/platform.cu)

# CMake writes its own copy each time it runs.
set(commands ${PROJECT_BINARY_DIR}/tidy/compile_commands.json)
add_custom_command(OUTPUT ${commands} DEPENDS ${PROJECT_BINARY_DIR}/compile_commands.json
  COMMAND ${CMAKE_COMMAND} -E copy_if_different compile_commands.json ${commands})

# Checks the first source, with the others included ahead of it.
function(edgewise_add_tidy name first)
  set(stem ${PROJECT_BINARY_DIR}/tidy/${name})
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${PROJECT_SOURCE_DIR}/\\0\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" others)
  file(CONFIGURE OUTPUT ${stem}.h CONTENT "${others}")
  # clang-tidy drops -MD, but not what is addressed to the preprocessor.
  add_custom_command(OUTPUT ${stem}.passed DEPFILE ${stem}.d
    DEPENDS ${first} ${stem}.h .clang-tidy ${commands} ${EDGEWISE_CLANG_TIDY}
    COMMAND ${EDGEWISE_CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} ${first}
      "--header-filter=^${PROJECT_SOURCE_DIR}/(benchmarks|bindings|examples|include|src|tests)/"
      --extra-arg=-include${stem}.h
      --extra-arg=-Wp,-dependency-file,${stem}.d,-MT,tidy/${name}.passed
    COMMAND ${CMAKE_COMMAND} -E touch ${stem}.passed
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "clang-tidy ${name}" VERBATIM)
  target_sources(tidy PRIVATE ${stem}.passed)
endfunction()

# The sources of a batch must have the same flags, and so the same target.
get_directory_property(folders SUBDIRECTORIES)
foreach(folder ${PROJECT_SOURCE_DIR} ${folders})
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(listed ${target} SOURCES)
    foreach(source ${listed})
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder})
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      set(target_of_${source} ${target})
    endforeach()
  endforeach()
endforeach()

add_custom_target(tidy)
set(batches)
foreach(source ${sources})
  edgewise_batch_of(${source} batch)
  if(batch)
    string(APPEND batch .${target_of_${source}})
  else()
    string(REPLACE / _ batch ${source})
  endif()
  list(APPEND batches ${batch})
  list(APPEND ${batch}_sources ${source})
endforeach()
list(REMOVE_DUPLICATES batches)
foreach(batch ${batches})
  edgewise_add_tidy(${batch} ${${batch}_sources})
endforeach()
