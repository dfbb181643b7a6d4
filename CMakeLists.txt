cmake_minimum_required(VERSION 3.21)
project(edgewise VERSION 0.1.0 LANGUAGES CXX)

option(EDGEWISE_PYTHON "Build the Python extension" OFF)
option(EDGEWISE_TESTS "Build the C++ tests and the tuner" OFF)
option(EDGEWISE_TIDY "Add the target tidy, which runs clang-tidy" OFF)
set(EDGEWISE_CUDA AUTO CACHE STRING "Build the extension's CUDA kernels: ON, OFF or AUTO")
set(EDGEWISE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(MSVC)
  message(FATAL_ERROR "Edgewise needs GCC or Clang, for their vector types.")
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(EDGEWISE_PYTHON)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
endif()
if(EDGEWISE_SANITIZE)
  add_compile_options(-fsanitize=${EDGEWISE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${EDGEWISE_SANITIZE})
endif()
# Integer sums wrap around, as torch's do.
set(EDGEWISE_FLAGS -Wall -Wextra -fwrapv)
# Nothing reads floating-point exceptions, and minding them keeps GCC from vectorising selections.
list(APPEND EDGEWISE_FLAGS -fno-trapping-math)

find_package(Threads REQUIRED)

file(GLOB library_sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*/*.cpp)

# What needs no SIMD kernel stands apart, so that its tests build quickly under ThreadSanitizer.
set(core_sources ${library_sources})
list(FILTER core_sources INCLUDE REGEX "^src/(graph/|pipeline/|runtime/|sampling/|sparse/pattern)")
list(REMOVE_ITEM core_sources src/runtime/isa.cpp)
list(REMOVE_ITEM library_sources ${core_sources})

add_library(edgewise_core OBJECT ${core_sources})
target_include_directories(edgewise_core PUBLIC include src)
target_compile_options(edgewise_core PRIVATE ${EDGEWISE_FLAGS})
target_link_libraries(edgewise_core PUBLIC Threads::Threads)

add_library(edgewise STATIC $<TARGET_OBJECTS:edgewise_core> ${library_sources})
add_library(edgewise::edgewise ALIAS edgewise)
target_include_directories(edgewise
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src)
target_compile_features(edgewise PUBLIC cxx_std_20)
target_compile_options(edgewise PRIVATE ${EDGEWISE_FLAGS})
target_link_libraries(edgewise PUBLIC Threads::Threads)

# Parsing these is a large part of compiling each file.
foreach(target edgewise_core edgewise)
  target_precompile_headers(${target}
    PRIVATE <algorithm> <cmath> <functional> <memory> <mutex> <numeric> <span> <sstream> <vector>)
endforeach()

include(cmake/batches.cmake)
if(EDGEWISE_SANITIZE)
  edgewise_compile_in_batches(edgewise_core)
  edgewise_compile_in_batches(edgewise)
endif()

include(cmake/kernel_builds.cmake)

include(cmake/install.cmake)

# All but the calls to CUDA's runtime, which the emulator has its own of.
file(GLOB EDGEWISE_CUDA_SOURCES CONFIGURE_DEPENDS src/kernels/cuda/*.cu)
list(FILTER EDGEWISE_CUDA_SOURCES EXCLUDE REGEX "/platform\\.cu$")
if(EDGEWISE_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  include(cmake/cuda.cmake)
  add_subdirectory(bindings)
endif()

if(EDGEWISE_TESTS)
  enable_testing()
  include(cmake/googletest.cmake)
  add_subdirectory(tests/cpp)
  if(NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(tests/cuda)
  endif()
endif()

if(EDGEWISE_TIDY)
  include(cmake/tidy.cmake)
endif()
