# One command, of which only the surroundings differ.
foreach(kind assert misaligned)
  add_test(NAME variable_${kind} COMMAND sh -c "exec ${PROGRAMS}/fault $KIND 5")
  set_tests_properties(variable_${kind} PROPERTIES ENVIRONMENT "A=1;KIND=${kind}")
endforeach()
add_test(NAME twin_a COMMAND ${PROGRAMS}/fault atomic 5)
add_test(NAME twin_b COMMAND ${PROGRAMS}/fault atomic 5)
add_test(NAME folder_here COMMAND ${PROGRAMS}/fault shared 5)
add_test(NAME folder_root COMMAND ${PROGRAMS}/fault shared 5 WORKING_DIRECTORY /)
