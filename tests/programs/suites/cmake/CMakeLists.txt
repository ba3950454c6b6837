cmake_minimum_required(VERSION 3.19)
project(suite NONE)
enable_testing()

add_test(NAME "store (wild) \"one\"" COMMAND ${PROGRAMS}/fault store 107)
add_test(NAME through_exec COMMAND sh -c "cd / && exec \"$0\" load 5" ${PROGRAMS}/fault)
add_test(NAME through_shell COMMAND sh -c "${PROGRAMS}/fault trap 5; exit $?")
add_subdirectory(inner)
