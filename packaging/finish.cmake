# CPack runs this when it has installed the tree in its staging folder, before it packs that.

set(stage ${CPACK_TEMPORARY_DIRECTORY})
set(tree ${stage}${CPACK_PACKAGING_INSTALL_PREFIX})
execute_process(COMMAND ${CPACK_TUTTI_STRIP} --strip-debug --remove-section=.comment ${tree}/lib/libmpi.a
                COMMAND_ERROR_IS_FATAL ANY)
file(READ ${CPACK_TUTTI_SODIUM_TERMS} terms)
file(WRITE ${tree}/share/doc/tutti/copyright
     "Tutti's source states no licence.\nIts binaries include parts of libsodium, whose terms follow.\n\n${terms}")
if(CPACK_GENERATOR STREQUAL DEB)
    if(EXISTS ${tree}/bin/mpifort)
        string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", gfortran")
    endif()
    execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/debian/arrange ${CPACK_TUTTI_MULTIARCH} ${CPACK_PACKAGE_VERSION}
                            ${CPACK_PACKAGE_CONTACT}
                    WORKING_DIRECTORY ${stage} COMMAND_ERROR_IS_FATAL ANY)
endif()
execute_process(COMMAND chmod -R u=rwX,go=rX ${stage} COMMAND_ERROR_IS_FATAL ANY) # whatever the umask
