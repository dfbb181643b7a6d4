function(edgewise_add_tests target library)
  add_executable(${target} ${ARGN})
  # UBSan is for the library: on GoogleTest's macros it only costs time.
  target_compile_options(${target} PRIVATE ${EDGEWISE_FLAGS} -Og -fno-sanitize=undefined)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE ${library} GTest::gtest_main)
  edgewise_compile_in_batches(${target})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 900)
endfunction()

# These need no SIMD kernel, and run under ThreadSanitizer too.
set(core_test_sources distribution_test.cpp graph_test.cpp pipeline_test.cpp sampling_test.cpp)
file(GLOB test_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *_test.cpp)
list(REMOVE_ITEM test_sources ${core_test_sources})
edgewise_add_tests(kernel_tests edgewise ${test_sources})
edgewise_add_tests(core_tests edgewise_core ${core_test_sources})

if(NOT EDGEWISE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_executable(scatter_strategies ${PROJECT_SOURCE_DIR}/benchmarks/scatter_strategies.cpp)
  target_link_libraries(scatter_strategies PRIVATE edgewise)

  foreach(build avx2 avx512)
    if(TARGET edgewise_${build})
      add_test(NAME isa_symbols.${build} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DBUILD=${build}
        "-DOBJECT=$<TARGET_OBJECTS:edgewise_${build}>"
        -P ${CMAKE_CURRENT_SOURCE_DIR}/isa_symbols.cmake)
    endif()
  endforeach()

  set(prefix ${CMAKE_CURRENT_BINARY_DIR}/installed)
  add_test(NAME install COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${prefix})
  add_test(NAME example_finds_the_package COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR}/examples/cpp ${CMAKE_CURRENT_BINARY_DIR}/example
    --build-generator ${CMAKE_GENERATOR}
    --build-options -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    --test-command pagerank)
  set_tests_properties(install PROPERTIES FIXTURES_SETUP installed)
  set_tests_properties(example_finds_the_package PROPERTIES
    FIXTURES_REQUIRED installed PASS_REGULAR_EXPRESSION "0.3725 0.1958 0.3941 0.0375")
endif()
