set(pool_sources block_pool.cpp tensor_pool.cpp)
file(GLOB native_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM native_sources ${pool_sources} cuda.cpp)

nanobind_add_module(_native NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${native_sources})
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(_native PRIVATE ${EDGEWISE_FLAGS})
target_link_libraries(_native PRIVATE edgewise ${CMAKE_DL_LIBS})
install(TARGETS _native LIBRARY DESTINATION edgewise COMPONENT python)

# stubgen imports the bare extension, which needs no torch. mypy finds the installed stub.
if(NOT CMAKE_CROSSCOMPILING)
  nanobind_add_stub(_native_stub MODULE _native OUTPUT _native.pyi
    PYTHON_PATH $<TARGET_FILE_DIR:_native> DEPENDS _native)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_native.pyi DESTINATION edgewise COMPONENT python)
endif()

# `edgewise run` loads this before torch, so it must not bring in the C++ library.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_library(_tensor_pool MODULE ${pool_sources})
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
