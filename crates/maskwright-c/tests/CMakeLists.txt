# Builds the manual's program against the installed library, in both ways of linking.
cmake_minimum_required(VERSION 3.16)
project(manual C)
find_package(maskwright 0.1 REQUIRED)
foreach(kind shared static)
    add_executable(${kind} ${PROGRAM})
    target_link_libraries(${kind} maskwright::${kind})
endforeach()
