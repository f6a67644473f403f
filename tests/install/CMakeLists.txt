cmake_minimum_required(VERSION 3.13)
project(consumer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(libdca REQUIRED IMPORTED_TARGET libdca)

add_executable(consumer consumer.c)
target_link_libraries(consumer PkgConfig::libdca)
