# Fails if the kernels of BUILD define code outside their namespace, where another build could get it.
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECT}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${listing}")
if(NOT functions)
  message(FATAL_ERROR "${OBJECT} defines no functions")
endif()
list(FILTER functions EXCLUDE REGEX "8edgewise3cpu[0-9]+${BUILD}|__clang_call_terminate")
if(functions)
  message(FATAL_ERROR "Shared functions compiled for ${BUILD}: ${functions}")
endif()
