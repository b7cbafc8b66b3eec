# The packages that `cpack` makes in the build folder: a tarball of the tree, and on Debian a .deb.

set(TUTTI_MAINTAINER "Tutti maintainers <tutti@example.org>" CACHE STRING "Whom the .deb names as its maintainer")
set(TUTTI_SODIUM_TERMS /usr/share/doc/libsodium-dev/copyright CACHE FILEPATH "The licence of libsodium, which is linked in")

set(CPACK_PACKAGE_NAME tutti)
set(CPACK_PACKAGE_CONTACT ${TUTTI_MAINTAINER})
set(CPACK_PACKAGE_FILE_NAME tutti-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/finish.cmake)
set(CPACK_TUTTI_SODIUM_TERMS ${TUTTI_SODIUM_TERMS})
set(CPACK_TUTTI_STRIP ${CMAKE_STRIP})
set(CPACK_TUTTI_MULTIARCH ${CMAKE_LIBRARY_ARCHITECTURE})
set(CPACK_GENERATOR TGZ)

# dpkg-shlibdeps knows only this machine's libraries.
if(EXISTS /etc/debian_version AND NOT CMAKE_CROSSCOMPILING)
    list(APPEND CPACK_GENERATOR DEB)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION devel)
    set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
        "Tutti has the whole of MPI 5.0, for C and Fortran, on one host or on many.
It also runs binaries that were built for MPICH or Open MPI, and can be
installed beside both.")
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "gcc | c-compiler, libc6-dev | libc-dev")
    # These are run or loaded on demand.
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "binutils, g++, libgcrypt20, libhwloc15, openssh-client")
    set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, environment-modules, libfabric1, libpmix2")
    set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
    foreach(file conffiles postinst prerm)
        configure_file(packaging/debian/${file} debian/${file} @ONLY)
        list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/${file})
    endforeach()
endif()

include(CPack)
