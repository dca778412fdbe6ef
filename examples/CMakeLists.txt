cmake_minimum_required(VERSION 3.16)
project(untwist_examples CXX)

find_package(untwist REQUIRED)
foreach(name tensor_graph own_ir arithmetic analysis)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE untwist::untwist)
endforeach()
