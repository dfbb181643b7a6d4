nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE
  fused.cpp graph.cpp module.cpp new_tensors.cpp pipeline.cpp reduce.cpp sampling.cpp
  sparse.cpp spatial.cpp store.cpp torch_executor.cpp torch_tensor.cpp traversal.cpp)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(_native PRIVATE ${EDGEWISE_FLAGS})
target_link_libraries(_native PRIVATE edgewise ${CMAKE_DL_LIBS})
install(TARGETS _native LIBRARY DESTINATION edgewise COMPONENT python)

# `edgewise run` loads this before torch, so it must not bring in the C++ library.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_library(_tensor_pool MODULE block_pool.cpp tensor_pool.cpp)
  set_target_properties(_tensor_pool PROPERTIES PREFIX "")
  target_compile_options(_tensor_pool PRIVATE ${EDGEWISE_FLAGS} -fno-exceptions)
  target_link_options(_tensor_pool PRIVATE LINKER:--as-needed)
  target_link_libraries(_tensor_pool PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  install(TARGETS _tensor_pool LIBRARY DESTINATION edgewise COMPONENT python)
endif()

if(TARGET edgewise_cuda)
  nanobind_add_module(_cuda NB_STATIC NB_SUPPRESS_WARNINGS cuda.cpp)
  target_compile_options(_cuda PRIVATE ${EDGEWISE_FLAGS})
  target_link_libraries(_cuda PRIVATE edgewise_cuda)
  install(TARGETS _cuda LIBRARY DESTINATION edgewise COMPONENT python)
endif()
