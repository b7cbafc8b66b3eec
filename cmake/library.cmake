# The library, compiled once for each ABI. `internals_ABI` is its objects, for unit tests; `mpi_ABI` is what users load.

set(library_folders object datatype transport message collective comm window file dynamic runtime tools bindings)
list(TRANSFORM library_folders REPLACE ".+" "src/\\0/*.c")
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ${library_folders})
list(FILTER library_sources EXCLUDE REGEX "/bindings/fortran/")
if(NOT libfabric_FOUND)
    list(FILTER library_sources EXCLUDE REGEX "/transport/fabric/fabric_[a-z]+\\.c$")
endif()
file(GLOB chapters CONFIGURE_DEPENDS api/chapters/*.api)
file(GLOB generator_inputs CONFIGURE_DEPENDS api/constants.txt api/*.h api/abi/*.h api/generator/*.py)
set(extensions ${PROJECT_SOURCE_DIR}/src/bindings/extensions.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${extensions})

# What makefiles that were written for MPICH or Open MPI say after -l.
set(link_names_mpi_standard mpi mpich mpicxx mpichcxx mpi_cxx mpi++)
set(link_names_mpifort_standard mpifort mpichfort mpichf90 fmpich mpif77 mpif90 mpi_f77 mpi_f90 mpi_mpifh mpi_usempi
                                mpi_usempi_ignore_tkr mpi_usempif08)

function(add_link target folder name)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/${folder}/${name} DESTINATION ${folder})
endfunction()

# A stub for each of these sonames (src/launcher/redirect/module.h). It needs the real library under a name that no other
# MPI has. The linker takes that name from an empty library without a soname.
set(redirect_folder lib/tutti/redirect)
function(add_stubs target real)
    file(RELATIVE_PATH relative /${redirect_folder} /${real})
    add_link(${relative} ${redirect_folder} lib${target}.so)
    set(link ${CMAKE_C_COMPILER} -shared -nostdlib -Wl,--build-id,-z,noseparate-code -xc /dev/null)
    add_custom_command(OUTPUT lib${target}.so COMMAND ${link} -o lib${target}.so VERBATIM)
    # A Fortran stub also needs the C stub, which its DT_RPATH finds before LD_LIBRARY_PATH can offer another MPI.
    string(REPLACE mpifort_ mpi_ c_target ${target})
    if(NOT c_target STREQUAL target)
        set(c_stub ${PROJECT_BINARY_DIR}/${redirect_folder}/$<TARGET_SONAME_FILE_NAME:${c_target}>)
        set(c_stubs stubs_${c_target})
    endif()
    foreach(soname ${ARGN})
        set(stub ${PROJECT_BINARY_DIR}/${redirect_folder}/${soname})
        add_custom_command(OUTPUT ${stub} DEPENDS ${PROJECT_BINARY_DIR}/lib${target}.so ${c_stubs} VERBATIM
                           COMMAND ${link} -o ${stub} -Wl,-s,-soname,${soname},--no-as-needed -L. -l${target} -xnone ${c_stub}
                                   -Wl,--disable-new-dtags,-rpath,$ORIGIN)
        install(FILES ${stub} DESTINATION ${redirect_folder})
        add_link(${soname} ${redirect_folder} tutti-${soname})
        list(APPEND stubs ${stub})
    endforeach()
    add_custom_target(stubs_${target} DEPENDS ${stubs})
    add_dependencies(${target} stubs_${target})
endfunction()

# Further arguments are other sonames that the same ABI goes by.
function(place_library target name version folder)
    set(soname lib${name}.so.${version})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    install(TARGETS ${target} DESTINATION ${folder})
    list(TRANSFORM link_names_${target} REPLACE ".+" "lib\\0.so" OUTPUT_VARIABLE link_files)
    foreach(alias ${ARGN} ${link_files})
        add_link(${soname} ${folder} ${alias})
    endforeach()
    add_stubs(${target} ${folder}/${soname} ${soname} ${ARGN})
endfunction()

function(add_mpi_library abi name version folder)
    set(generated ${PROJECT_BINARY_DIR}/generated/${abi})
    list(TRANSFORM chapters REPLACE ".*/(.*)\\.api" "${generated}/\\1.c" OUTPUT_VARIABLE entry_points)
    add_custom_command(OUTPUT ${generated}/stamp BYPRODUCTS ${generated}/mpi.h ${generated}/placeholders.h ${generated}/hooks.h ${entry_points}
                       COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/api/generator/generate.py ${abi} ${generated}
                       COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
                       DEPENDS ${chapters} ${generator_inputs})
    add_custom_target(generate_${abi} DEPENDS ${generated}/stamp)
    set_source_files_properties(${entry_points} PROPERTIES COMPILE_OPTIONS -Wno-unused-parameter)
    # These entry points are rarely called, or cost little beside their work. tests/tree/sizes.sh has the budget.
    foreach(chapter attributes errors files groups info neighbors removed sessions tools topologies)
        set_property(SOURCE ${generated}/${chapter}.c APPEND PROPERTY COMPILE_OPTIONS -Os)
    endforeach()
    # Gathering a frame's fields in one register takes more instructions than storing each.
    set_property(SOURCE ${generated}/point_to_point.c APPEND PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)

    file(GLOB abi_sources CONFIGURE_DEPENDS src/abi/${abi}*.c)
    add_library(internals_${abi} OBJECT ${library_sources} ${abi_sources} ${entry_points})
    add_dependencies(internals_${abi} generate_${abi})
    target_include_directories(internals_${abi} PUBLIC ${generated})
    target_compile_definitions(internals_${abi} PUBLIC ABI_HEADER="abi/${abi}.h")
    target_compile_options(internals_${abi} PRIVATE -fno-plt)
    target_link_libraries(internals_${abi} PUBLIC common ${CMAKE_DL_LIBS}) # not libm, which slows each start

    add_library(mpi_${abi} SHARED)
    target_link_libraries(mpi_${abi} PRIVATE internals_${abi})
    target_include_directories(mpi_${abi} INTERFACE ${generated})
    target_link_options(mpi_${abi} PRIVATE -static-libgcc LINKER:--as-needed,--exclude-libs,ALL,-z,nodelete
                       )
    file(STRINGS ${extensions} renamed REGEX "^RENAMED.${abi},")
    list(TRANSFORM renamed REPLACE ".*, (.*), (.*)\\)" "LINKER:--defsym=MPIX_\\1=PMPI_\\2,--defsym=PMPIX_\\1=PMPI_\\2")
    target_link_options(mpi_${abi} PRIVATE ${renamed})
    if(NOT TUTTI_SANITIZE)
        target_link_options(mpi_${abi} PRIVATE LINKER:-z,defs)
    endif()
    place_library(mpi_${abi} ${name} ${version} ${folder} ${ARGN})
endfunction()

add_mpi_library(standard mpi_abi 1 lib)
if(mpich IN_LIST TUTTI_ABIS)
    add_mpi_library(mpich mpi 12 lib/tutti/mpich libmpich.so.12 libmpi.so.0
                    libmpicxx.so.12 libmpichcxx.so.12 libmpicxx.so.0)
endif()
if(openmpi IN_LIST TUTTI_ABIS)
    add_mpi_library(openmpi mpi 40 lib/tutti/openmpi libmpi_cxx.so.40)
endif()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ../generated/standard/mpi.h ${PROJECT_BINARY_DIR}/include/mpi.h SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/generated/standard/mpi.h DESTINATION include)
