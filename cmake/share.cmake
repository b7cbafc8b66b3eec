# What goes in share/: man pages, the manual and the examples, completion for bash, and an environment module.

set(pages mpiexec.1 mpicc.1 mpicxx.1 tutti.1 tutti-checkpoint.1 tutti-doctor.1 tutti-ps.1 tutti-restart.1
    tutti-server.1 tutti.conf.5)
if(TARGET mpifort)
    list(APPEND pages mpifort.1)
endif()
file(GLOB_RECURSE page_inputs CONFIGURE_DEPENDS packaging/*.py docs/*.md src/cli/*.c src/launcher/plan/option_table.c)
add_custom_command(OUTPUT man_pages.stamp
                   COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/packaging/man_pages.py ${PROJECT_VERSION}
                           ${PROJECT_BINARY_DIR} ${pages}
                   COMMAND ${CMAKE_COMMAND} -E touch man_pages.stamp
                   DEPENDS ${page_inputs} VERBATIM)
add_custom_target(man_pages ALL DEPENDS man_pages.stamp)

set(completions ${PROJECT_BINARY_DIR}/share/bash-completion/completions)
configure_file(packaging/completion.bash ${completions}/tutti COPYONLY)
foreach(command mpiexec mpirun)
    file(CREATE_LINK tutti ${completions}/${command} SYMBOLIC)
endforeach()

configure_file(packaging/modulefile share/modulefiles/tutti/${PROJECT_VERSION} @ONLY)

install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
install(DIRECTORY docs/ examples DESTINATION share/doc/tutti)
