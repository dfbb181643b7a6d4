# The CUDA kernels. The runtime is linked statically, and looks for a driver only when it is called.
if(NOT EDGEWISE_CUDA)
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/cuda_toolchain.cmake)
if(NOT CMAKE_CUDA_COMPILER_LOADED)
  return()
endif()

add_library(edgewise_cuda STATIC ${EDGEWISE_CUDA_SOURCES} src/kernels/cuda/platform.cu)
target_include_directories(edgewise_cuda PUBLIC include src)
set_target_properties(edgewise_cuda PROPERTIES
  CUDA_STANDARD 20 CUDA_EXTENSIONS OFF CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY Static)
target_compile_options(edgewise_cuda PRIVATE --extended-lambda)
if(EDGEWISE_TESTS)
  target_compile_options(edgewise_cuda PRIVATE -Xptxas=--warn-on-spills,--warning-as-error)
endif()
