# Enables CUDA if the compiler can build the kernels. A failure within `enable_language` cannot be
# caught, so all is tried before it.

# Cooperative launches and __match_any_sync need it.
set(least_architecture 70)

macro(leave_cuda_out reason)
  if(NOT EDGEWISE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "EDGEWISE_CUDA is ${EDGEWISE_CUDA}, but ${reason}")
  endif()
  message(WARNING "The CUDA kernels are left out: ${reason}")
  return()
endmacro()

# Where CMake itself looks. CUDACXX may hold options too.
if(CMAKE_CUDA_COMPILER)
  set(nvcc ${CMAKE_CUDA_COMPILER})
elseif(EXISTS "$ENV{CUDACXX}")
  set(nvcc "$ENV{CUDACXX}")
elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
  separate_arguments(nvcc NATIVE_COMMAND "$ENV{CUDACXX}")
else()
  find_program(nvcc nvcc PATHS ENV CUDA_PATH PATH_SUFFIXES bin NO_CACHE)
endif()
if(NOT nvcc)
  if(EDGEWISE_CUDA STREQUAL AUTO)
    return()
  endif()
  leave_cuda_out("nvcc was not found. Put it on the PATH, or name it in CUDACXX.")
endif()

execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE version ERROR_QUIET)
if(version MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 12)
  leave_cuda_out("${nvcc} is of CUDA ${CMAKE_MATCH_1}, and C++20 needs CUDA 12.")
endif()

if(CMAKE_CUDA_ARCHITECTURES)
  set(asked ${CMAKE_CUDA_ARCHITECTURES})
elseif(NOT "$ENV{CUDAARCHS}" STREQUAL "")
  set(asked "$ENV{CUDAARCHS}")
else()
  set(asked 75-real 80-real 90) # The last brings PTX, for newer cards.
endif()
# CMake caches CUDAARCHS as it was written, so the next run finds these separators there too.
string(REGEX REPLACE "[, ]+" ";" asked "${asked}")
# Environments such as conda's ask for every card that their toolkit knows.
set(architectures "")
set(too_old "")
foreach(architecture IN ITEMS ${asked})
  if(architecture MATCHES "^[0-9]+" AND CMAKE_MATCH_0 LESS least_architecture)
    list(APPEND too_old ${architecture})
  else()
    list(APPEND architectures ${architecture})
  endif()
endforeach()
list(JOIN too_old ", " too_old)
if(NOT architectures)
  leave_cuda_out("the kernels need sm_${least_architecture} or later, and not ${too_old}.")
elseif(too_old)
  message(WARNING "The CUDA kernels need sm_${least_architecture} or later: skipping ${too_old}.")
endif()

# A project of its own runs CMake's test of the compiler, and then ours.
set(trial ${CMAKE_BINARY_DIR}/CMakeFiles/cuda_trial)
set(settings "set(CMAKE_CUDA_COMPILER [[${nvcc}]])\nset(CMAKE_CUDA_ARCHITECTURES ${architectures})\n")
foreach(name CMAKE_CUDA_HOST_COMPILER CMAKE_CUDA_FLAGS CMAKE_MAKE_PROGRAM CMAKE_TOOLCHAIN_FILE)
  if(${name})
    string(APPEND settings "set(${name} [[${${name}}]] CACHE STRING \"\")\n")
  endif()
endforeach()
string(SHA1 tried "${settings}${version}")
if(NOT tried STREQUAL EDGEWISE_CUDA_PASSED)
  file(REMOVE_RECURSE ${trial})
  file(WRITE ${trial}/trial.cu "#include <span>
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < ${least_architecture}0
#error the kernels need sm_${least_architecture} or later
#endif
__global__ void kernel() {}
int main() { return std::span<int>().size(); }
")
  file(WRITE ${trial}/CMakeLists.txt "cmake_minimum_required(VERSION 3.21)\n${settings}" [[
project(trial LANGUAGES CUDA)
try_compile(works ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/trial.cu
  CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON OUTPUT_VARIABLE said)
if(NOT works)
  message(FATAL_ERROR "${said}")
endif()
]])
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${trial} -B ${trial}/build -G ${CMAKE_GENERATOR}
    RESULT_VARIABLE failed OUTPUT_VARIABLE said ERROR_VARIABLE said)
  if(failed)
    file(WRITE ${trial}/log.txt "${said}")
    string(REGEX REPLACE "\n +" " " said "${said}") # CMake wraps its messages.
    string(REGEX MATCH "(nvcc fatal|#error|error:)[^\n]*" cause "${said}")
    if(NOT cause)
      set(cause "CMake's test of it fails")
    endif()
    string(REGEX REPLACE "[;\"\\$]" "" cause "${cause}")
    list(JOIN architectures ", " architectures)
    leave_cuda_out("${nvcc} cannot build C++20 for ${architectures} (${cause}). CUDAHOSTCXX names \
another host compiler, and CUDAARCHS other architectures. All it said is in ${trial}/log.txt.")
  endif()
  set(EDGEWISE_CUDA_PASSED ${tried} CACHE INTERNAL "The CUDA settings that were tried, and work")
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${nvcc})
endif()
set(CMAKE_CUDA_ARCHITECTURES ${architectures})
enable_language(CUDA)
