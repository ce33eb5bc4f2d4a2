cmake_minimum_required(VERSION 3.16)
project(clusters C)

find_package(kiln 0.1 REQUIRED)
add_executable(clusters clusters.c)
target_link_libraries(clusters kiln::kiln)
