cmake_minimum_required(VERSION 3.21)
project(pagerank LANGUAGES CXX)

find_package(edgewise REQUIRED)
add_executable(pagerank pagerank.cpp)
target_link_libraries(pagerank PRIVATE edgewise::edgewise)
