# The CUDA kernels' own source, compiled as C++ against the emulator.
set_source_files_properties(${EDGEWISE_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)

add_library(emulator OBJECT EXCLUDE_FROM_ALL
  emulator/library.cpp emulator/meter.cpp emulator/scheduler.cpp)
target_include_directories(emulator
  PUBLIC emulator ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(emulator PUBLIC ${EDGEWISE_FLAGS} -Wno-unknown-pragmas
  -Wno-missing-field-initializers -fno-strict-aliasing)

if(EDGEWISE_SANITIZE)
  target_compile_options(emulator PUBLIC -Og)
endif()

function(edgewise_add_emulated target)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${target} PUBLIC emulator)
endfunction()
edgewise_add_emulated(emulated_kernels ${EDGEWISE_CUDA_SOURCES})
edgewise_add_emulated(emulated_cases fused_test.cpp kernels_test.cpp plan_test.cpp)
target_link_libraries(emulated_cases PUBLIC GTest::gtest_main)
target_compile_options(emulated_cases PRIVATE -fno-sanitize=undefined)

if(EDGEWISE_PYTHON)
  # With this flag each load and store calls a function, and accesses.cpp supplies them.
  target_compile_options(emulated_kernels PRIVATE -O2 -fsanitize=thread)
  nanobind_add_module(emulated_extension NB_STATIC NB_SUPPRESS_WARNINGS
    ${PROJECT_SOURCE_DIR}/bindings/cuda.cpp emulator/accesses.cpp)
  set_target_properties(emulated_extension PROPERTIES OUTPUT_NAME _cuda)
  target_link_libraries(emulated_extension PRIVATE emulated_kernels emulator)
endif()

if(NOT EDGEWISE_SANITIZE MATCHES address)
  return()
endif()

add_executable(cuda_tests)
target_link_libraries(cuda_tests PRIVATE emulated_cases emulated_kernels emulator)
gtest_discover_tests(cuda_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 900)

# The same tests must fail once a join takes in one run too many.
set(tiles ${PROJECT_SOURCE_DIR}/src/kernels/cuda/tiles.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tiles})
file(READ ${tiles} source)
string(REPLACE "start_of(run) < row_end" "start_of(run) <= row_end" planted "${source}")
file(CONFIGURE OUTPUT planted/kernels/cuda/tiles.h CONTENT "${planted}" @ONLY)
add_executable(planted_tests ${PROJECT_SOURCE_DIR}/src/kernels/cuda/reduce.cu)
target_include_directories(planted_tests BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/planted)
# Its own reduce.cu comes first, so the linker leaves out the archive's.
add_library(emulated_archive STATIC $<TARGET_OBJECTS:emulated_kernels>)
set_target_properties(emulated_archive PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(planted_tests PRIVATE emulated_cases emulator emulated_archive)
add_test(NAME Cuda.APlantedOffByOneIsCaught
  COMMAND planted_tests --gtest_filter=*EveryTileShape --gtest_fail_fast)
set_tests_properties(Cuda.APlantedOffByOneIsCaught
  PROPERTIES PASS_REGULAR_EXPRESSION "element [0-9]+ is .*, not ")
